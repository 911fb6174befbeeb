"""The rules for how a run changes. The entry point is `machine.decide`."""
