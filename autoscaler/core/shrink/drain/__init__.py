"""The timed drain. README.md says how it works."""
