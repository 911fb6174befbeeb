"""Gathers what `nax-app doctor` judges. It only reads, from the database and from GitHub."""
