"""Finds faults of the host or a harness before an episode spends anything."""
