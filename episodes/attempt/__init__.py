"""Turns one assignment into one result, on any host. It never touches the ledger."""
