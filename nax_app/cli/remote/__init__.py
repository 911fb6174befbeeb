"""The commands that talk to a server over its REST API. They need none of the server's stack."""
