"""Parses and validates benchmark.toml and task.toml."""
