"""The values that go into a decision and come out of it."""
