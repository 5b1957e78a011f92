"""Stores files and folders by their hash, and moves them between the store and the disk."""
