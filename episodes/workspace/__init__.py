"""Furnishes a jail from the store, and reads it back."""
