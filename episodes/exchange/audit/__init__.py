"""Downloads someone else's export, and checks its ledger and scores."""
