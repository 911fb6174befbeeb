"""Incoming webhooks: storing them, handling them in order, and fetching those that never arrived."""
