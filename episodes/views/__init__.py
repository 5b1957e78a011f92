"""Runs in the forms that commands and pages give out: JSON, CSV, ATIF and search results."""
