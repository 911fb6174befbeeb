"""Runs one agent step, in an Actions job or locally. It does not depend on the server's internals."""
