"""Tools for people who write tasks: `validate`, `--learn`, `import commits` and `shell`."""
