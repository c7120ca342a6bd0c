"""The types of single fields: how each is read, checked and described in a schema."""
