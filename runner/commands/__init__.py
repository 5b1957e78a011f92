"""One module for each group of commands. Slow imports are inside the functions, for a fast start."""
