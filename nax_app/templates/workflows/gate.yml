# A build, then a deploy that waits for a person. To gate a workflow of your own, copy the gate's step and `id-token: write`.
name: gate

on: workflow_dispatch

permissions: {}

jobs:
  build:
    name: Build
    runs-on: ubuntu-latest
    outputs:
      version: ${{ steps.build.outputs.version }}
    steps:
      # A placeholder: put your own steps here. They are not repeated after the approval.
      - id: build
        run: echo "version=1.0.$GITHUB_RUN_NUMBER" >> "$GITHUB_OUTPUT"

  deploy:
    name: Deploy
    needs: build
    runs-on: ubuntu-latest
    permissions:
      id-token: write # proves to the App which job this is
      contents: read
    steps:
      # This step fails the job while it waits. After the approval, the App re-runs the job and the step passes.
      # Keep it first in the job that deploys, because it protects only the steps that follow it there.
      - id: gate
        uses: OWNER/nax-app@main
        with:
          server: ${{ vars.NAX_SERVER }}
          gate: production
          inputs: version=${{ needs.build.outputs.version }}
          # approvers: octocat, my-org/ops

      # A placeholder: put your own steps here.
      - name: Deploy
        env:
          VERSION: ${{ needs.build.outputs.version }}
          APPROVED_BY: ${{ steps.gate.outputs.approved-by }}
        run: echo "Deploying $VERSION, approved by $APPROVED_BY"
