-- A long import takes many transactions. Until the first one of a file has ended, its sessions are not listed.
ALTER TABLE imports ADD COLUMN is_unfinished INTEGER NOT NULL DEFAULT 0;
-- Whether it was added to later, so that its steps may differ from those of one import of the whole file.
ALTER TABLE imports ADD COLUMN has_grown INTEGER NOT NULL DEFAULT 0;
UPDATE imports SET has_grown = (SELECT count(*) > 1 FROM placements WHERE root = imports.session AND session = root);
CREATE INDEX imports_by_path ON imports (path);

-- Where the next import of a file can take up the reading. Without it, the file is read from its start.
CREATE TABLE bookmarks (
    session INTEGER PRIMARY KEY,
    data BLOB NOT NULL
);
