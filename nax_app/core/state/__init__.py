"""What is stored of a run. An attribute's name is its key in JSON, so none may be renamed."""
