# Saves a plan and starts the flow `plan-apply`. The job ends there, and apply.yml runs after the approval.
name: plan

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-latest
    permissions:
      id-token: write # proves to the App which job this is
      contents: read
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false

      # A placeholder. plan.bin is what gets applied, and plan.txt is what people read. With Terraform:
      #   terraform plan -out=plan.bin && terraform show -no-color plan.bin > plan.txt
      # plan.txt is committed to the repository, and whoever can read the repository can download plan.bin.
      - name: Plan
        run: |
          echo "+ release $GITHUB_SHA" > plan.txt
          gzip < plan.txt > plan.bin

      - name: Take the plan's digest
        id: plan
        run: echo "digest=$(sha256sum plan.bin | cut -d ' ' -f 1)" >> "$GITHUB_OUTPUT"

      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: plan
          path: plan.bin
          if-no-files-found: error
          overwrite: true
          retention-days: 14

      - uses: OWNER/nax-app@main
        with:
          server: ${{ vars.NAX_SERVER }}
          start: plan-apply
          attach: plan.txt
          inputs: |
            digest=${{ steps.plan.outputs.digest }}
          key: production # a newer plan cancels the one that is waiting
