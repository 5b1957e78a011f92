"""`runner validate --deep`: audits tasks with no model, by trying variants of their solutions in the jail."""
