"""Exports the viewer as a static site, and audits such a site."""
