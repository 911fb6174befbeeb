"""`nax-app demo`: the real server and real jobs against the sandbox, with no account."""
