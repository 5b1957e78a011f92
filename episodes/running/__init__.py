"""Plans, schedules and resumes episodes, on this host or on a cluster."""
