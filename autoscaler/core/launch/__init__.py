"""Launching: one Job for each worker that is needed, from a CronJob that serves as a template."""
