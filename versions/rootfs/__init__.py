"""Root file systems, stored as layers that keep each file's owner, mode and time."""
