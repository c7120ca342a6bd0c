"""Limits that every package shares."""

MAX_SIZE = 2**31 - 1  # Kubernetes keeps parallelism and replicas in an int32.
