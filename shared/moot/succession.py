"""What an implementation takes over from its plan's campaign."""

from moot import files
from moot.errors import BadInput
from moot.spec import Spec, given

TOOL_CALLS = 80  # writing a patch takes more than giving an opinion


def check(plan_id: str, kind: str, state: str) -> None:
    if kind != "plan":
        what = "a debate" if kind == "debate" else "an implementation"
        raise BadInput(f"campaign {plan_id} is {what}, and only an accepted plan can be implemented; see `moot plan`")
    if state != "accepted":
        mend = f"accept it first with `moot accept {plan_id}`" if state == "ready" else f"see `moot show {plan_id}`"
        raise BadInput(f"plan {plan_id} is {state}, and only an accepted plan can be implemented; {mend}")


def inherit(plan: Spec, request: Spec) -> Spec:
    """What the request sets wins, key by key. Budget and rounds start afresh, and a patch is never read-only."""
    values = plan.model_dump(mode="json", include={"question", "snapshot", "anonymous", "sandbox", "graph", "limits"})
    values["sandbox"]["read_only"] = False
    values["limits"]["tool_calls"] = max(plan.limits.tool_calls, TOOL_CALLS)
    if "members" not in request.model_fields_set:
        values |= plan.model_dump(mode="json", include={"members", "chair"})
    for key, value in given(request).items():
        if isinstance(value, dict):
            values[key] = {**values.get(key, {}), **value}
        elif value not in (None, ""):
            values[key] = value
    return files.validated(Spec, values, f"with the settings of plan {request.plan}")
