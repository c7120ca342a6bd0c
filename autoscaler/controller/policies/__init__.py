"""From ConfigMaps to policies at work, and which target belongs to which."""
