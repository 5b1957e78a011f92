"""Runs benchmarks: plans, attempts, grades, records and analyses. docs/developing.md maps the folders."""
