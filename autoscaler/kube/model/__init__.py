"""The kinds and objects of the Kubernetes API, as plain values."""
