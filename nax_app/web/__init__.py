"""The HTTP surface. It holds no rules."""
