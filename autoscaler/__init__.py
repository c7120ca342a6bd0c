"""A Kubernetes autoscaler that launches and resizes Jobs without throwing work away."""

__version__ = "0.1.0"
