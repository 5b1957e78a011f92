"""Removes a leaked secret, or a whole file or output, from the store."""
