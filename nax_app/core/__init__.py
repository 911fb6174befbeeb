"""The rules of nax-app. Nothing here does I/O or reads a clock."""
