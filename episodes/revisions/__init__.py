"""Adds to recorded runs without rewriting them: corrections, redactions, regrades, ratings, work by hand."""
