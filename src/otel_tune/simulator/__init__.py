"""Replay a timeline under other conditions. Pure: no I/O, no clock, no randomness."""
