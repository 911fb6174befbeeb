"""What to write instead of the keys and step types that people bring from auto-swe, nax and Actions workflows."""

_SHOWN = "Show an earlier step's result with `input: [{step: <id>}]`, or write text in `instructions`."
_IN_ORDER = "List the steps under `steps`, each with an `id`. They run in that order, unless one sets `next`."

KEY_HINTS = {
    "approverCount": "Write `approval: {count: 2}` on a human step.",
    "storeAs": (
        "Every answer is kept under its step's id. Read it as `${steps.<id>.comment}`, "
        "`${steps.<id>.selectedOption}` or `${steps.<id>.values.<key>}`."
    ),
    "contextFrom": _SHOWN,
    "contentFrom": _SHOWN,
    "nodes": _IN_ORDER,
    "needs": _IN_ORDER,
    "slackMessage": "Name a channel under `notify`, and the App writes the message.",
    "defaultAction": "Write `approval: {timeout: 7d, onTimeout: stop}` on a human step.",
}

TYPE_HINTS = {
    "humanApproval": "Write `type: human`. It asks for an approval unless `approval` sets another `mode`.",
    "humanDecision": "Write `type: human` with `approval: {mode: choose, options: [a, b]}`.",
    "humanInput": "Write `type: human` with `approval: {mode: input, fields: [{key: version}]}`.",
    "humanReview": "Write `type: human` with `approval: {mode: review}`.",
    "cond": "Put `if` on the step that may be skipped.",
    "fanOut": "List several `agents` on one step, and they run side by side.",
    "terminate": "End the run with `next: end` or `next: stop` on the step before.",
    "signal": "Write `type: human` to wait for a person, or `type: wait` to wait for a time.",
}

# auto-swe's examples also use a type's name as a key, and there the same advice applies.
KEY_HINTS |= TYPE_HINTS
