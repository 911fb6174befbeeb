# The flow `apply-or-ask` starts this. A run started by hand, or a re-run, fails at its first step.
name: infra-apply

on:
  workflow_dispatch:
    inputs:
      ticket:
        description: Filled in by the App
        type: string
        required: true
      plan-run:
        description: The Actions run that saved the plan
        type: string
        required: true
      digest:
        description: The SHA-256 of the plan
        type: string
        required: true

permissions: {}

# One apply runs at a time. Without `queue: max`, a new run would cancel an approved one that is waiting its turn.
concurrency:
  group: apply
  queue: max

jobs:
  apply:
    name: Apply
    runs-on: ubuntu-latest
    permissions:
      id-token: write # proves to the App which job this is
      actions: read # downloads another run's artifact
      contents: read
    steps:
      # There is no `require-approval`. The flow skips its gate when nothing is destroyed, and a skipped gate is never
      # an approval, so every harmless plan would fail here. The ticket still proves that the App started this job.
      - id: gate
        uses: OWNER/nax-app@main
        with:
          server: ${{ vars.NAX_SERVER }}
          verify: ${{ inputs.ticket }}

      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ steps.gate.outputs.sha }}
          persist-credentials: false

      - uses: actions/download-artifact@634f93cb2916e3fdff6788551b99b062d0335ce0 # v5.0.0
        with:
          name: plan
          run-id: ${{ inputs.plan-run }}
          github-token: ${{ github.token }}

      - name: Check that this is the plan that was reported
        env:
          DIGEST: ${{ inputs.digest }}
        run: |
          if [ "$(sha256sum plan.bin | cut -d ' ' -f 1)" != "$DIGEST" ]; then
            echo "::error::The saved plan is not the one that was reported. Start the flow again."
            exit 1
          fi

      # A placeholder. With Terraform: terraform apply plan.bin
      - name: Apply
        run: echo "Applied $(gunzip < plan.bin)"
