"""Reads a benchmark folder and stores it as an immutable version, named by its hash."""
