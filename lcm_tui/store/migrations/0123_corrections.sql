-- What the person decided about corrections. Both tables hold digests, never their words.
CREATE TABLE dismissed (key TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE fixes (
    file BLOB NOT NULL,
    line TEXT NOT NULL,
    marks TEXT NOT NULL,
    time REAL NOT NULL,
    PRIMARY KEY (file, line)
) WITHOUT ROWID;
