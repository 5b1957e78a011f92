"""Drafts tasks from a repository's history. Whether a draft makes a task is found out in `episodes`, in the jail."""
