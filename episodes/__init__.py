"""Plans, attempts, grades, records and analyses. docs/developing.md has a map of the rooms."""
