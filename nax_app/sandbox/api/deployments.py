"""Deployments that wait for a custom protection rule, and the rule's answer."""

from aiohttp import web

from nax_app.sandbox import shapes
from nax_app.sandbox.api.actions import find_run
from nax_app.sandbox.api.call import Call, Refusal, optional, reply, required
from nax_app.sandbox.api.routing import Routes

MAX_COMMENT_CHARACTERS = 1024

routes = Routes()


@routes.on("GET", "{repo}/actions/runs/{id#}/pending_deployments", "actions")
def list_pending(call: Call) -> web.Response:
    by_environment = {each.environment: each for each in find_run(call).deployments if each.is_waiting}
    return reply([shapes.pending_deployment(each) for each in by_environment.values()])


@routes.on("POST", "{repo}/actions/runs/{id#}/deployment_protection_rule", "deployments")
def review(call: Call) -> web.Response:
    """One answer goes to every job of the run that waits for the environment at that moment."""
    run, name = find_run(call), required(call.body, "environment_name", str)
    state, comment = optional(call.body, "state", str), optional(call.body, "comment", str) or ""
    if state not in ("approved", "rejected", None) or not (state or comment) or len(comment) > MAX_COMMENT_CHARACTERS:
        raise Refusal(422, "Invalid request.")
    waiting = [each for each in run.deployments if each.is_waiting and each.environment.lower() == name.lower()]
    if not waiting:
        raise Refusal(422, f"No pending custom deployment requests in workflow run `{run.id}` to approve or reject")
    for deployment in waiting:
        if state:
            deployment.review(state, comment)
        else:
            deployment.comment = comment
    run.follow_jobs()
    return web.Response(status=204)
