"""A Kubernetes autoscaler that launches and resizes Jobs without throwing work away."""

__version__ = "0.3.0"
