"""Drives real servers through crashes and faults, and counts what went wrong. See docs/reliability.md."""
