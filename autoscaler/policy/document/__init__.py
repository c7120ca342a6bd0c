"""From bytes to YAML data that knows its lines, and from that to a model."""
