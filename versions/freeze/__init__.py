"""Reads a benchmark folder into a stored version. Start at `benchmark_reader`."""
