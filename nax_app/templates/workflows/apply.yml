# The App starts this once a plan is approved. A run started by hand, or a re-run, fails at its first step.
name: apply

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
        description: The SHA-256 of the plan that was approved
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
      # Keep this in the job that applies: "Re-run failed jobs" would not repeat it in a job of its own.
      - id: gate
        uses: OWNER/nax-app@main
        with:
          server: ${{ vars.NAX_SERVER }}
          verify: ${{ inputs.ticket }}
          require-approval: true

      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          ref: ${{ steps.gate.outputs.sha }} # the commit that was planned
          persist-credentials: false

      - uses: actions/download-artifact@634f93cb2916e3fdff6788551b99b062d0335ce0 # v5.0.0
        with:
          name: plan
          run-id: ${{ inputs.plan-run }}
          github-token: ${{ github.token }}

      - name: Check that this is the plan that was approved
        env:
          DIGEST: ${{ inputs.digest }}
        run: |
          if [ "$(sha256sum plan.bin | cut -d ' ' -f 1)" != "$DIGEST" ]; then
            echo "::error::The saved plan is not the one that was approved. Run the plan workflow again."
            exit 1
          fi

      # A placeholder. With Terraform: terraform apply plan.bin
      - name: Apply
        env:
          APPROVED_BY: ${{ steps.gate.outputs.approved-by }}
        run: echo "Applied $(gunzip < plan.bin), approved by $APPROVED_BY"
