"""Which kinds the cluster serves, and how each is scaled."""
