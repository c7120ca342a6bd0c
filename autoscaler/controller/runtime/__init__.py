"""What every part of one controller shares: settings, the clock, tasks and the work queue."""
