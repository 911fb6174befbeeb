"""Sizes past which input is refused."""

from datetime import timedelta

REQUEST_BYTES = 1024 * 1024
JSON_VALUES = 20_000  # in a request, not counting the fields of a webhook that the App ignores
WEBHOOK_BYTES = 25 * 1024 * 1024
FLOW_BYTES = 256 * 1024
FLOW_STEPS = 200
FLOW_VALUES = 50_000  # counted after YAML aliases are expanded
FLOW_DEPTH = 20
RESULT_BYTES = 5 * 1024 * 1024
ATTACHMENTS = 5
OUTPUTS = 50  # of one step
OUTPUT_BYTES = 64 * 1024  # of one step's values together
REPORTS = 100  # by one job, not counting those that change nothing
INPUT_CHARACTERS = 2000  # of one input of a run
PATTERN_CHARACTERS = 500
PATTERN_INSTRUCTIONS = 2000  # of the program that RE2 compiles it to
OPTIONS = 20
OPTION_CHARACTERS = 2000  # of an item that `optionsFrom` offers, as JSON
NOTE_CHARACTERS = 20_000
DISCUSSION_CHARACTERS = 20_000  # of the comments that a prompt gets from before the start
DISCUSSION_COMMENTS = 50
DISCUSSION_AUTHORS = 20  # whose access is looked up
REASON_MIN_CHARACTERS = 5
VISITS_PER_STEP = 20
UNANSWERED_QUESTIONS = 3  # of one agent at one step
ATTEMPTS = 10
LOG_CHARACTERS = 20_000  # kept from the end of a failed step's logs
TIME_TO_CLAIM = timedelta(minutes=30)  # for a job that was dispatched with a ticket
RERUNS_LAST = timedelta(days=30)  # from the start of an Actions run
WORKFLOW_INPUTS = 25
WORKFLOW_INPUT_CHARACTERS = 65_535  # of one dispatch's inputs together
WORKFLOW_VALUES = 100_000
WORKFLOW_BYTES_A_START = 2 * 1024 * 1024  # of all the workflows that one start checks
WORKFLOW_BYTES = 500 * 1024  # GitHub runs no larger workflow
