"""How outgoing calls leave this machine: the proxy, the certificates to trust, and the `User-Agent`."""
