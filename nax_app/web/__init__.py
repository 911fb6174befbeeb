"""The HTTP routes and pages. They contain no rules about runs."""
