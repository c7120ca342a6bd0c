"""Caches of the cluster, filled by watches."""
