"""Hands attempts to workers, and decides how many run at once and when to retry."""
