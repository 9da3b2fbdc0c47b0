"""Where records come from: lines, documents and database rows."""
