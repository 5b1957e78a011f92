"""Decides which attempts an episode will make, and estimates what they will cost."""
