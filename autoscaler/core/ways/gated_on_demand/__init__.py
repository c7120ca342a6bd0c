"""Jobs whose pods get the gate from an admission policy, and only while they need it."""
