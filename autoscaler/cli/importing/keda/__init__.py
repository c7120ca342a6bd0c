"""KEDA's objects and triggers."""
