"""Where the items come from: a trace, a pattern, or a queue's history."""
