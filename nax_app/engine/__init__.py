"""The use cases, and the workers that make GitHub match each run.

A comment's way through: `intake` stores it, `lanes` takes it in turn, `commands` and `acting` put it to the core,
and `saver` saves the decision. Then `reconciler` has `recording` commit it and `jobs` dispatch, and `display`
updates the issue.
"""
