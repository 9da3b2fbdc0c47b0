"""Budget, compaction and prompt assembly over a session's ledger."""
