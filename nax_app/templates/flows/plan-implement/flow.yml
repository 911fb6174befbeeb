# Comment `/nax run plan-implement` on an issue that says what is wanted. The agents are in .github/nax.yml.
title: Plan, then implement
steps:
  - id: plan
    title: Plan
    agents: [planner]
    prompt: plan.md

  - id: choose
    title: Review the plan
    type: human
    input: [{step: plan, results: all}]
    instructions: Choose how much to do. A note after the option is passed on to the agent.
    approval:
      mode: choose
      options: [implement-all, implement-p0-only, stop]

  - id: implement
    title: Implement
    agents: [coder]
    prompt: implement.md
    input: [{step: plan, results: all}, {step: choose, results: human}]
    publish: pull-request
