# plan.yml starts this flow with its plan attached. Once a person approves, apply.yml applies that very plan.
title: Apply a plan
# Without the branch, anyone with write access could start it from their own copy of plan.yml.
startedBy: plan.yml@main
steps:
  - id: approve
    title: Apply this plan?
    type: human
    approval:
      mode: approve
      timeout: 7d # keep it below the saved plan's retention-days
      onTimeout: stop
      # Anyone with write access may approve, unless you name them:
      # approvers: [octocat, my-org/ops]
      # preventSelfApproval: true

  - id: apply
    title: Apply
    type: workflow
    workflow: apply.yml
    inputs:
      ticket: ${ticket}
      plan-run: ${run.sourceRunId}
      digest: ${run.inputs.digest}
