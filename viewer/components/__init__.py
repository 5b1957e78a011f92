"""Prepares the data for the parts that pages share, such as plots, the grid and transcripts."""
