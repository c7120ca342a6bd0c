"""A Job whose pods start only when we open their scheduling gate."""
