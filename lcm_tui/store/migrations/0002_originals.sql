-- The file that a session was imported from.
CREATE TABLE imports (
    session INTEGER PRIMARY KEY,
    path BLOB NOT NULL,
    fingerprint TEXT NOT NULL, -- of its first record, to find the file again wherever it is
    records INTEGER NOT NULL, -- these two only for a file that is one JSON document, which is rewritten as it grows
    digest TEXT NOT NULL
);
CREATE INDEX imports_by_fingerprint ON imports (fingerprint);

CREATE TABLE original_chunks (
    session INTEGER NOT NULL,
    start INTEGER NOT NULL,
    size INTEGER NOT NULL,
    sha256 BLOB NOT NULL, -- to compare a file with it without decompressing
    data BLOB NOT NULL, -- bzip2
    PRIMARY KEY (session, start)
);

-- Which of a file's records a session holds, and at which steps. `root` is the session in `imports`.
CREATE TABLE placements (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    root INTEGER NOT NULL,
    session INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX placements_by_root ON placements (root);
