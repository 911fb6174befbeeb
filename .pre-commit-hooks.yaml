- id: nax-app-validate
  name: Check nax-app flows
  description: Checks the settings, the flows and the gates in workflows.
  entry: nax-app validate
  language: python
  # Deleting a workflow or a prompt breaks a flow too, and `flowsDirs` may point anywhere.
  always_run: true
  pass_filenames: false
