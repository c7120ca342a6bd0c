"""What is measured about a queue and its workers, for the goals to plan with."""
