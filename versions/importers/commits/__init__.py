"""Drafts tasks from a git repository's commits. `episodes.authoring.commits` then tries each in the jail."""
