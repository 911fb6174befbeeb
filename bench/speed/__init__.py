"""`make bench`: the real server beside the floor that GitHub sets, in one run."""
