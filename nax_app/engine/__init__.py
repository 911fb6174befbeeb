"""Handles requests and webhooks, and runs the workers that make GitHub match each run."""
