"""Anything with `/scale`."""
