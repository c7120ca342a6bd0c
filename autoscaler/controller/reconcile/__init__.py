"""One pass over a queue: observe, decide, apply, report."""
