"""Sets up jails and machines with a task's stored files, and stores what the agent leaves in them."""
