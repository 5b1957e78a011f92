"""Turns runs into pass rates, comparisons, reports, gates and leaderboards."""
