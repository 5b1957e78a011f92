"""Groups the runs that didn't pass by their cause, with no model."""
