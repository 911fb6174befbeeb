# Comment `/nax run issue-to-deploy` on an issue that says what is wanted. The agents are in .github/nax.yml.
title: From issue to deploy
# This check on the pull request passes once the deploy has succeeded. Make it a required check to hold the merge.
check: nax / reviewed and deployed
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

  - id: review
    title: Review the pull request
    type: human
    input: [{step: implement, results: all}]
    instructions: An approval deploys this commit. A request for changes sends your comments to the agent.
    approval:
      acceptReviews: true
      onRequestChanges: implement

  - id: deploy
    title: Deploy
    type: workflow
    workflow: deploy.yml
    inputs: {ticket: "${ticket}"}
