-- The sessions on which hybrid search has been asked for. Only their messages are embedded.
CREATE TABLE hybrid_sessions (session INTEGER PRIMARY KEY);

-- A vector for each passage of a message, end to end, at one signed byte for each dimension.
CREATE TABLE vectors (
    message INTEGER NOT NULL,
    model TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (message, model)
);
