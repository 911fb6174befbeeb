"""How a run changes. `machine.decide` is the way in."""
