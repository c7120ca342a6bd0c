"""The work that pods do, and the record of what became of it."""
