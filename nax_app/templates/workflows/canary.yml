# The flow `release` starts this first. If it fails, or takes over 30 minutes, the App starts rollback.yml.
name: canary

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
  canary:
    name: Canary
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

      # Nobody has approved yet, and a run that is started on a pull request is about unmerged code.
      - name: Check that this is the head of the default branch
        env:
          SHA: ${{ steps.gate.outputs.sha }}
        run: |
          if [ "$SHA" != "$GITHUB_SHA" ]; then
            echo "::error::$SHA is not the head of $GITHUB_REF_NAME. Start the flow again, on an issue."
            exit 1
          fi

      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ steps.gate.outputs.sha }}
          persist-credentials: false

      # A placeholder: put your own steps here.
      - name: Deploy the canary
        env:
          VERSION: ${{ inputs.version }}
        run: echo "Version $VERSION serves 5% of the traffic." | tee canary.txt

      - uses: OWNER/nax-app@main
        with:
          server: ${{ vars.NAX_SERVER }}
          report: ${{ inputs.ticket }}
          attach: canary.txt # the approver reads this
