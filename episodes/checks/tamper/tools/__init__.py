"""Gives the checks on a machine their own, true tools."""
