"""The running controller. docs/architecture.md follows an event through its parts."""
