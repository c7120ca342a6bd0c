"""Which cluster to talk to, and how to prove who we are."""
