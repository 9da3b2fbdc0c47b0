-- What came of sending a past call again. It is beside the session, whose ledger does not change.
CREATE TABLE reruns (
    session INTEGER NOT NULL,
    id TEXT NOT NULL, -- of the data
    data TEXT NOT NULL, -- JSON
    UNIQUE (session, id)
);
