"""Builds an attempt's transcript, in one format for all harnesses, from its model traffic and output."""
