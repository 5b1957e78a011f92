"""Runs an agent on one task and grades its work, on any host. Nothing here writes to the ledger."""
