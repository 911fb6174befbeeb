"""What GitHub answers over HTTP."""
