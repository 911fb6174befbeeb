"""Everything that a person or an agent reads."""
