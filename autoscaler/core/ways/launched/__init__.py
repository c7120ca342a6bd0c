"""One Job for each worker that is needed, launched from a CronJob that serves as a template."""
