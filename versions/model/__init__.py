"""The types of what a frozen version stores: its manifest, its roster and its build recipes."""
