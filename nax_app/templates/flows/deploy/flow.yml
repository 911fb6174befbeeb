# Comment `/nax run deploy` on an issue or pull request, or give the action `start: deploy` at the end of a job.
title: Deploy
steps:
  - id: approve
    title: Deploy to production?
    type: human
    approval:
      mode: approve
      timeout: 7d
      onTimeout: stop
      # Anyone with write access may approve, unless you name them:
      # approvers: [octocat, my-org/ops]
      # preventSelfApproval: true

  - id: deploy
    title: Deploy
    type: workflow
    workflow: deploy.yml
    inputs:
      ticket: ${ticket}
