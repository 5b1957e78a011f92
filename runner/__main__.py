"""Lets `python -m runner` start the command line."""

from runner.cli import main

main()
