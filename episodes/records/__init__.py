"""The type of every record and of a run, and the pure rules that read them."""
