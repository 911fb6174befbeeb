# The flow `apply-or-ask` starts this. It saves a plan, and tells the App how much the plan destroys.
name: infra-plan

on:
  workflow_dispatch:
    inputs:
      ticket:
        description: Filled in by the App
        type: string
        required: true

permissions: {}

jobs:
  plan:
    name: Plan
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

      # A plan may be applied with nobody asked, so it must not come from a pull request's unmerged code.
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

      # A placeholder, which plans to destroy each line of destroy.txt. With Terraform:
      #   terraform plan -out=plan.bin && terraform show -no-color plan.bin > plan.txt
      #   destroys=$(terraform show -json plan.bin | jq '[.resource_changes[]? | select(.change.actions | index("delete"))] | length')
      # plan.txt is committed to the repository, and whoever can read the repository can download plan.bin.
      - name: Plan
        id: plan
        shell: bash # sets pipefail
        run: |
          touch destroy.txt
          { echo "+ release $GITHUB_SHA"; sed 's/^/- /' destroy.txt; } > plan.txt
          gzip < plan.txt > plan.bin
          destroys=$(awk 'END { print NR }' destroy.txt)
          echo "destroys=$destroys" >> "$GITHUB_OUTPUT"
          echo "digest=$(sha256sum plan.bin | cut -d ' ' -f 1)" >> "$GITHUB_OUTPUT"

      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: plan
          path: plan.bin
          if-no-files-found: error
          retention-days: 14

      - uses: OWNER/nax-app@main
        with:
          server: ${{ vars.NAX_SERVER }}
          report: ${{ inputs.ticket }}
          attach: plan.txt
          outputs: |
            destroys=${{ steps.plan.outputs.destroys }}
            digest=${{ steps.plan.outputs.digest }}
            run=${{ github.run_id }}
