"""Reading and changing the size of a Job, or of anything with `/scale`."""
