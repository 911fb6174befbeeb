"""Talking to GitHub: authentication, limits, and the few calls and payloads that the App uses."""
