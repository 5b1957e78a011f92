"""What enters and leaves a store, and who may see what."""
