"""Notifies people outside GitHub that a run is waiting."""
