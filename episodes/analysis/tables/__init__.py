"""Formats reports and leaderboards as tables, for the terminal, Markdown and the viewer."""
