"""Runs a flow in the working directory, with no server and no GitHub."""
