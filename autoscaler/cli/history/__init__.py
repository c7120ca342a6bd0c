"""Reading the controller's own metrics back from Prometheus, for `report` and `explain --at`."""
