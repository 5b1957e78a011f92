"""Chooses what an export may show to strangers, lists its files and signs the list."""
