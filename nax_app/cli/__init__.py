"""The `nax-app` command. It holds no rules."""
