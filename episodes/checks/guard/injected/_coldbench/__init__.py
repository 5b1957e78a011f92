"""Coldbench's hooks in every Python process of a check."""
