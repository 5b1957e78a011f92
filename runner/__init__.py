"""The `runner` command line, and the example benchmarks that ship with it."""
