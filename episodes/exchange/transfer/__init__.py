"""Moves records into and out of a store: bundles, and intent-bench's results."""
