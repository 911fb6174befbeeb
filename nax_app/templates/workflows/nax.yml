# Runs the agent steps of your flows. The App starts it; a run started by hand gets no work.
# Keep it on the default branch as .github/workflows/nax.yml.
name: nax
run-name: nax ${{ inputs.ticket }}

on:
  workflow_dispatch:
    inputs:
      ticket:
        description: Filled in by the App
        type: string
        required: true

permissions: {}

jobs:
  work:
    name: Run the agents
    runs-on: ubuntu-latest
    # Keep this above your longest step's `timeout` (1h by default), so that the job has time to report.
    timeout-minutes: 90
    permissions:
      id-token: write # proves to the App which job this is
      contents: write # pushes for `publish: pull-request`; `read` is enough if no flow publishes
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false

      # Install the agents that .github/nax.yml names, and the tools that they need.
      # - run: npm install --global @anthropic-ai/claude-code @openai/codex @google/gemini-cli

      # Point this at your own copy of nax-app, and pin it to the full SHA of the commit that your server runs.
      - uses: OWNER/nax-app@main
        with:
          server: ${{ vars.NAX_SERVER }}
          ticket: ${{ inputs.ticket }}
        # The agents inherit this step's environment, so their API keys go here.
        # env:
        #   ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        #   CODEX_API_KEY: ${{ secrets.CODEX_API_KEY }}
        #   GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
