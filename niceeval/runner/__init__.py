"""Plans a run, schedules its attempts and keeps their results."""
