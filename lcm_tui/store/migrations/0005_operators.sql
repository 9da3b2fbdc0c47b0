-- These rows belong to no one session: `file` and `map` events refer to them, and forks copy the events.
CREATE TABLE file_chunks (
    sha256 TEXT NOT NULL, -- of the whole file
    number INTEGER NOT NULL,
    data BLOB NOT NULL, -- zlib
    PRIMARY KEY (sha256, number)
);

-- One run of a map. The counts repeat what its items say, so that polling reads one row.
CREATE TABLE maps (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    recipe TEXT NOT NULL,
    complete INTEGER NOT NULL DEFAULT 0,
    done INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    reused INTEGER NOT NULL DEFAULT 0,
    calls INTEGER NOT NULL DEFAULT 0,
    prompt INTEGER NOT NULL DEFAULT 0,
    output INTEGER NOT NULL DEFAULT 0,
    cache_read INTEGER NOT NULL DEFAULT 0,
    cache_write INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX maps_by_recipe ON maps (recipe);
CREATE TABLE map_items (
    map INTEGER NOT NULL,
    number INTEGER NOT NULL,
    fingerprint TEXT NOT NULL,
    ok INTEGER NOT NULL,
    result TEXT NOT NULL, -- JSON: the output, or the error's text
    PRIMARY KEY (map, number)
);
CREATE INDEX map_failures ON map_items (map, number) WHERE NOT ok;
