"""Dividing a budget among the targets that claim it."""
