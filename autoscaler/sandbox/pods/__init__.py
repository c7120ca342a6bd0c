"""What every kind of node does with pods: read them, follow them and write their history."""
