"""Pass rates, intervals and significance tests, as pure functions."""
