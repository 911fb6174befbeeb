"""What GitHub stores, and the verbs with which people change it."""
