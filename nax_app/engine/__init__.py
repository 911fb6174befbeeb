"""Handles requests and webhooks, and runs the workers that make GitHub match each run.

`webhooks.intake` stores a comment, and `webhooks.queues` handles it in order. `requests.commands` and `requests.submit`
pass it to the core, and `saving` saves the decision. Then `sync.reconciler` commits it with `records.commit` and
dispatches with `sync.jobs`, and `sync.comments` updates the issue.
"""
