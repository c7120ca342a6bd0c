"""What each target asks for, stage by stage."""
