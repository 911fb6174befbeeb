# The flow `test-and-fix` starts this on an agent's commit. Nobody has read that code yet, so give this job no secrets.
name: run-tests

on:
  workflow_dispatch:
    inputs:
      ticket:
        description: Filled in by the App
        type: string
        required: true

permissions: {}

jobs:
  test:
    name: Test
    runs-on: ubuntu-latest
    permissions:
      id-token: write # proves to the App which job this is
      contents: read
    steps:
      - id: gate
        uses: OWNER/nax-app@main
        with:
          server: ${{ vars.NAX_SERVER }}
          verify: ${{ inputs.ticket }}

      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ steps.gate.outputs.sha }}
          persist-credentials: false

      # A placeholder, which passes once the placeholder agent has been here twice. The agent gets the end of the log.
      - name: Test
        run: |
          lines=$(wc -l < PLACEHOLDER.md)
          if [ "$lines" -lt 2 ]; then
            echo "FAILED: PLACEHOLDER.md needs 2 lines, and has $lines."
            exit 1
          fi
