"""Runs one command in nsjail and says what happened. Knows nothing of benchmarks."""

HOME = "/home/agent"
HOSTNAME = "jail"
