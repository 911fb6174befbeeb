"""What people and jobs ask for. Whatever a person does to a run goes through `submit`."""
