"""Requests to the API server: the client, its rate limit, and the wire."""
