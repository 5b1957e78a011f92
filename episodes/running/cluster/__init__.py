"""Runs attempts on the hosts of a Ray cluster. Only the coordinator has a ledger."""
