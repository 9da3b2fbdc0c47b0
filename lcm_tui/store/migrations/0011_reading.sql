-- Which release's reading of the file the session holds; see `READING` in transcripts/mirror.py.
ALTER TABLE imports ADD COLUMN reading INTEGER NOT NULL DEFAULT 1;
