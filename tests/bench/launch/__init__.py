"""Launching Jobs: on the real node, and at scale."""
