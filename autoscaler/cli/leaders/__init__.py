"""How `status` and `explain` find the leaders, and read their `/status`."""
