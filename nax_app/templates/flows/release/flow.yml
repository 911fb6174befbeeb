# Comment `/nax run release version=1.2.0` on an issue.
title: Release
inputs:
  - {key: version, label: Version number, required: true, pattern: '\d+\.\d+\.\d+', example: 1.2.0}
steps:
  - id: canary
    title: Canary of ${run.inputs.version}
    type: workflow
    workflow: canary.yml
    inputs: {ticket: "${ticket}", version: "${run.inputs.version}"}
    timeout: 30m
    onFailure: rollback

  - id: bake
    title: Watch the canary
    type: wait
    for: 1h

  - id: approve
    title: Release ${run.inputs.version} to production?
    type: human
    input: [{step: canary}]
    instructions: The canary has run for an hour. `/nax reject` with a reason rolls it back.
    approval:
      mode: approve
      onReject: rollback

  - id: production
    title: Production
    type: workflow
    workflow: production.yml
    inputs: {ticket: "${ticket}", version: "${run.inputs.version}"}
    next: end # or the run would carry on into the rollback

  - id: rollback
    title: Roll back
    type: workflow
    workflow: rollback.yml
    inputs: {ticket: "${ticket}", version: "${run.inputs.version}"}
    attempts: 3
    next: stop
