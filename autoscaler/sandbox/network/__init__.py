"""Faults on the way to a server."""
