"""One adapter for each kind of target."""
