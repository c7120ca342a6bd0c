"""How far each scale-down mode lets a target shrink."""
