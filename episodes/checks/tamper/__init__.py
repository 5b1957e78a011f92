"""Undoes the changes with which an agent could decide a check, such as an edit to its tests."""
