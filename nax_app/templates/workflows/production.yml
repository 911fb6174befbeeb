# The flow `release` starts this once a person approves. A run started by hand, or a re-run, fails at its first step.
name: production

on:
  workflow_dispatch:
    inputs:
      ticket:
        description: Filled in by the App
        type: string
        required: true
      version:
        description: The version that is being released
        type: string
        required: true

permissions: {}

jobs:
  production:
    name: Production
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
          require-approval: true

      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ steps.gate.outputs.sha }}
          persist-credentials: false

      # A placeholder: put your own steps here.
      - name: Deploy
        env:
          VERSION: ${{ inputs.version }}
        run: echo "Version $VERSION serves all traffic."
