# Comment `/nax run apply-or-ask` on an issue. A person is asked only if the plan destroys something.
title: Plan and apply
steps:
  - id: plan
    title: Plan
    type: workflow
    workflow: infra-plan.yml
    inputs: {ticket: "${ticket}"}

  - id: approve
    title: Apply a plan that destroys ${steps.plan.outputs.destroys} of your resources?
    type: human
    if: ${steps.plan.outputs.destroys} != 0
    input: [{step: plan}]
    approval:
      mode: approve
      timeout: 7d # keep it below the saved plan's retention-days
      onTimeout: stop

  - id: apply
    title: Apply
    type: workflow
    workflow: infra-apply.yml
    inputs:
      ticket: ${ticket}
      plan-run: ${steps.plan.outputs.run}
      digest: ${steps.plan.outputs.digest}
