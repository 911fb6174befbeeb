"""Runs one agent step, in an Actions job or locally. It knows nothing of the server's insides."""
