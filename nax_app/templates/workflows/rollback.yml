# The flow `release` starts this when the canary fails or is rejected. It may run three times, so make it safe to repeat.
name: rollback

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
  rollback:
    name: Roll back
    runs-on: ubuntu-latest
    permissions:
      id-token: write # proves to the App which job this is
    steps:
      # There is no `require-approval`, because a rollback follows a failure and not an approval.
      - uses: OWNER/nax-app@main
        with:
          server: ${{ vars.NAX_SERVER }}
          verify: ${{ inputs.ticket }}

      # A placeholder: put your own steps here.
      - name: Roll back
        env:
          VERSION: ${{ inputs.version }}
        run: echo "Version $VERSION serves no traffic."
