# A job imports this file with nothing installed, so it imports nothing.
__version__ = "0.1.0"
