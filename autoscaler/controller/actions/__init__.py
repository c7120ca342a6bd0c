"""Carrying out what a decision asks for."""
