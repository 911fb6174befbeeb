# Comment `/nax run pick-findings` on a pull request. The agents are in .github/nax.yml.
title: Review, pick and fix
steps:
  - id: review
    title: Review
    agents: [reviewer, auditor]
    prompt: review.md

  - id: list
    title: List the findings
    agents: [reviewer]
    prompt: list.md
    input: [{step: review}]

  - id: pick
    title: Which findings should be fixed?
    type: human
    approval:
      mode: choose
      multiple: true
      optionsFrom: ${steps.list.outputs.findings}

  - id: fix
    title: Fix
    agents: [coder]
    prompt: fix.md
    input: [{step: pick, results: selected}]
    publish: pull-request
