"""Measurements of real server processes against the sandbox."""
