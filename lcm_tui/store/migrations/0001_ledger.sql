CREATE TABLE sessions (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    title TEXT NOT NULL,
    truth TEXT NOT NULL,
    created REAL NOT NULL,
    folder TEXT NOT NULL,
    parent TEXT,
    relation TEXT NOT NULL,
    parent_step INTEGER NOT NULL
);
CREATE INDEX sessions_by_parent ON sessions (parent);

-- Shared by every session that holds the same message at the same position. See packing.py for text and shape.
CREATE TABLE messages (
    key INTEGER PRIMARY KEY,
    position INTEGER NOT NULL,
    id TEXT NOT NULL,
    origin TEXT NOT NULL,
    role TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    thinking INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    results INTEGER NOT NULL,
    text BLOB NOT NULL,
    shape BLOB NOT NULL,
    UNIQUE (position, id) -- the id covers the position, but this order appends where ids alone would scatter
);
CREATE VIRTUAL TABLE words USING fts5 (text, content = '', tokenize = 'porter unicode61');

CREATE TABLE layouts (key INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL);

CREATE TABLE events (
    session INTEGER NOT NULL,
    step INTEGER NOT NULL,
    kind TEXT NOT NULL,
    time INTEGER NOT NULL, -- milliseconds
    position INTEGER NOT NULL,
    layout INTEGER NOT NULL,
    base INTEGER NOT NULL,
    surplus INTEGER NOT NULL, -- the meter's tokens less its base, since small numbers take less room
    unseen INTEGER NOT NULL,
    counted INTEGER NOT NULL, -- its base less what is pending
    scale INTEGER NOT NULL, -- thousandths
    data TEXT,
    message INTEGER,
    PRIMARY KEY (session, step)
) WITHOUT ROWID;
CREATE INDEX events_by_position ON events (session, position, message) WHERE message IS NOT NULL;
CREATE INDEX marks ON events (session, kind, step) WHERE kind NOT IN ('message', 'call');

CREATE TABLE summaries (
    id TEXT PRIMARY KEY,
    depth INTEGER NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    method TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    source_tokens INTEGER NOT NULL,
    details TEXT NOT NULL,
    text BLOB NOT NULL
);
CREATE TABLE summary_children (
    parent TEXT NOT NULL,
    rank INTEGER NOT NULL,
    child TEXT NOT NULL,
    PRIMARY KEY (parent, rank)
) WITHOUT ROWID;
CREATE TABLE session_summaries (
    session INTEGER NOT NULL,
    summary TEXT NOT NULL,
    step INTEGER NOT NULL,
    PRIMARY KEY (session, summary)
) WITHOUT ROWID;
