"""The use cases, and the workers that make GitHub match each run."""
