"""A Job that shrinks by the timed drain. README.md says how that works."""
