"""Check runs."""

from aiohttp import web

from nax_app.sandbox.api.call import Call, Refusal, found, invalid, not_accessible, optional, reply, required
from nax_app.sandbox.api.routing import Routes
from nax_app.sandbox.model.check_runs import CheckRun

routes = Routes()

_STATUSES = ("queued", "in_progress", "completed")
_CONCLUSIONS = ("action_required", "cancelled", "failure", "neutral", "success", "skipped", "timed_out")
_MOST_SUMMARY_BYTES = 65535


def _shape(run: CheckRun) -> dict[str, object]:
    plain = ("id", "name", "head_sha", "status", "conclusion", "external_id", "details_url")
    output = {"title": run.title, "summary": run.summary}
    return {name: getattr(run, name) for name in plain} | {"app": {"id": run.app_id}, "output": output}


def _app_id(call: Call) -> int:
    if call.token.installation is None:
        raise Refusal(403, "You must authenticate via a GitHub App.")
    return call.token.installation.app.id


def _require_commit(call: Call, sha: str) -> str:
    if call.repo.git.kind(sha) != "commit":
        raise Refusal(422, f"No commit found for SHA: {sha}")
    return sha


def _edit(call: Call, run: CheckRun) -> None:
    status, conclusion = optional(call.body, "status", str), optional(call.body, "conclusion", str)
    if status not in (None, *_STATUSES):
        raise invalid("CheckRun", "invalid", field="status")
    if conclusion not in (None, *_CONCLUSIONS) or (status == "completed" and not conclusion):
        raise invalid("CheckRun", "invalid", field="conclusion")
    if (output := optional(call.body, "output", dict)) is not None:
        title, summary = required(output, "title", str), required(output, "summary", str)
        if len(summary.encode()) > _MOST_SUMMARY_BYTES:
            raise invalid("CheckRun", "invalid", field="summary")
        run.title, run.summary = title, summary
    if conclusion:
        run.status, run.conclusion = "completed", conclusion
    elif status and run.status != "completed":  # a completed one keeps its conclusion
        run.status = status
    run.external_id = optional(call.body, "external_id", str) or run.external_id
    run.details_url = optional(call.body, "details_url", str) or run.details_url


@routes.on("POST", "{repo}/check-runs", "checks")
def create_check_run(call: Call) -> web.Response:
    sha = _require_commit(call, required(call.body, "head_sha", str))
    run = CheckRun(call.github.next_large_id(), _app_id(call), required(call.body, "name", str), sha)
    _edit(call, run)
    call.repo.check_runs.append(run)
    return reply(_shape(run), 201)


@routes.on("PATCH", "{repo}/check-runs/{id#}", "checks")
def update_check_run(call: Call) -> web.Response:
    run = found(next((run for run in call.repo.check_runs if run.id == int(call.args["id"])), None))
    if run.app_id != _app_id(call):
        raise not_accessible()
    _edit(call, run)
    return reply(_shape(run))


@routes.on("GET", "{repo}/commits/{ref}/check-runs", "checks")
def list_check_runs(call: Call) -> web.Response:
    sha = _require_commit(call, call.repo.head(call.args["ref"]) or call.args["ref"])
    runs = [
        run
        for run in call.repo.check_runs
        if run.head_sha == sha and call.query.get("check_name", run.name) == run.name
        if call.number("app_id", run.app_id) == run.app_id
    ]
    if call.query.get("filter") != "all":
        runs = list({(run.app_id, run.name): run for run in runs}.values())
    return call.page(runs[::-1], _shape, "check_runs")
