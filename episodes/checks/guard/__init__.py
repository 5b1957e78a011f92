"""Keeps the work away from the hidden files, the results and the assertions of a check while it runs."""
