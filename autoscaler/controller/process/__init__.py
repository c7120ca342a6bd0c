"""Starting, leading and stopping."""
