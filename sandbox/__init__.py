"""The jail (nsjail) that commands run in, and the gateway to their model. Knows nothing of benchmarks."""

HOME = "/home/agent"
HOSTNAME = "jail"
