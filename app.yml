# The App's manifest. `nax-app serve` adds the addresses and sends it to GitHub from /setup.
name: nax-app
description: Lets a workflow wait for a person without holding a runner.
public: false           # /setup asks

default_permissions:
  actions: write        # start, follow and cancel workflow runs
  checks: write         # keep a run's check on its pull request
  contents: write       # read flows; commit decisions to the state branch
  deployments: write    # answer as a deployment protection rule
  issues: write         # cards, replies, labels and assignees
  members: read         # ask whether an approver is in a team
  metadata: read        # check a person's access to the repository
  pull_requests: write  # the same as issues, on pull requests; open an agent's pull request

default_events:
  - deployment_protection_rule
  - issue_comment
  - issues
  - pull_request
  - pull_request_review
  - repository
  - workflow_run
