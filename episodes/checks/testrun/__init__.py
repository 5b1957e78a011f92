"""Runs a test command and reads which tests passed."""
