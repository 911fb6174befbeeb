# Settings for every flow in this repository. All of them are optional.

# An agent is a command that reads a prompt on standard input and writes its result to standard output.
# These are PLACEHOLDERS, not AI: they let you try a flow with no API key. Command lines for Claude Code,
# Codex and Gemini CLI are in nax-app's docs/agents.md, under "Command lines".
agents:
  planner: >-
    printf '%s\n' 'This is a placeholder plan. Put a real `planner` in `.github/nax.yml`.' ''
    '1. **P0** Add PLACEHOLDER.md.' '2. **P1** Nothing else.'
  coder: >-
    echo "The placeholder agent was here, at commit $NAX_SHA." >> PLACEHOLDER.md &&
    echo 'Added a line to PLACEHOLDER.md. Put a real `coder` in `.github/nax.yml`.'
  reviewer: >-
    echo '{"findings": ["First placeholder finding", "Second placeholder finding", "Third placeholder finding"]}'
    > "$NAX_OUTPUT_FILE" && echo 'Put a real `reviewer` in `.github/nax.yml`.'
  auditor: echo 'Put a real `auditor` in `.github/nax.yml`.'

# Defaults for every human step:
# approval:
#   approvers: [octocat, my-org/ops]
#   preventSelfApproval: true
