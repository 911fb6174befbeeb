"""Makes GitHub and the notification channels match each run."""
