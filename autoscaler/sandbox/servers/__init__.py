"""The real servers: fetching, starting and ending them."""
