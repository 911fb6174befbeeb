"""Tells people, outside GitHub, that a run waits."""
