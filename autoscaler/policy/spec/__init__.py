"""What a policy and the operator's config hold, and the rules between their fields."""
