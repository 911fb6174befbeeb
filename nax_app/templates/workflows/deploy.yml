# The App starts this once a person has approved. A run started by hand, or a re-run, fails at its first step.
name: deploy

on:
  workflow_dispatch:
    inputs:
      ticket:
        description: Filled in by the App
        type: string
        required: true

permissions: {}

jobs:
  deploy:
    name: Deploy
    runs-on: ubuntu-latest
    permissions:
      id-token: write # proves to the App which job this is
      contents: read
    steps:
      # Keep this in the job that deploys: "Re-run failed jobs" would not repeat it in a job of its own.
      - id: gate
        uses: OWNER/nax-app@main
        with:
          server: ${{ vars.NAX_SERVER }}
          verify: ${{ inputs.ticket }}
          require-approval: true

      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ steps.gate.outputs.sha }} # the branch may have moved since the approval
          persist-credentials: false

      # A placeholder: put your own steps here.
      - name: Deploy
        env:
          APPROVED_BY: ${{ steps.gate.outputs.approved-by }}
        run: echo "Deploying $(git rev-parse --short HEAD), approved by $APPROVED_BY"
