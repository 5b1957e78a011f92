"""Builds and downloads what a benchmark needs when it is frozen. Start reading at `freezing.freeze`."""
