"""What is appended on top of runs: corrections, regrades, ratings, and work done by hand."""
