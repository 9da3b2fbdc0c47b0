-- What the person decided about corrections. Both tables hold digests, never their words.
CREATE TABLE dismissed (
    session INTEGER NOT NULL, -- where it was dismissed; it holds in every copy
    key TEXT NOT NULL,
    PRIMARY KEY (session, key)
) WITHOUT ROWID;

CREATE TABLE fixes (
    file BLOB NOT NULL,
    line TEXT NOT NULL,
    signatures TEXT NOT NULL,
    time REAL NOT NULL,
    PRIMARY KEY (file, line)
) WITHOUT ROWID;
