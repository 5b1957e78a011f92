"""The keys of benchmark.toml and task.toml, and the errors for what is wrong in them."""
