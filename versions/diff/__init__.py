"""Finds the differences between two versions, folders or files."""
