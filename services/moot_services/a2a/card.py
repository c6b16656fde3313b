"""The agent card. It is public, so it says nothing of this service's owners, providers or models."""

from importlib.metadata import version

from a2a import types
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic import AnyHttpUrl, ValidationError

from moot.errors import BadInput

ABOUT = (
    "A council of language models that work on one question, try to refute each other, and back their claims with "
    "commands that Moot reruns. Send the question as text. A data part may add a campaign's settings, such as `kind`, "
    "`members` (as provider:model) or a saved `council`, `snapshot` and `budget`. A task takes minutes and costs money."
)
SKILLS = (
    types.AgentSkill(
        id="debate",
        name="Debate a question",
        description="Researches and argues a question, and gives a co-signed answer. Plain text is enough.",
        tags=["research", "debate", "review"],
        examples=["Should our internal services speak REST or gRPC?"],
    ),
    types.AgentSkill(
        id="plan",
        name="Plan a change",
        description=(
            'Agrees on a plan for a project. Add the data part {"kind": "plan", "snapshot": ID, "members": [...]}, '
            "with an id from POST /v1/snapshots/archive. The task asks for input when it has a blocking question, "
            "and when the plan is ready: reply `accept`, `reject` or `revise: WHAT TO CHANGE`."
        ),
        tags=["planning", "code"],
        examples=["Is it safe to cache this step, and how should we do it?"],
    ),
    types.AgentSkill(
        id="implement",
        name="Implement an accepted plan",
        description=(
            'Turns an accepted plan into a tested patch. Send the data part {"plan": TASK_ID}, with `snapshot` if the '
            "project has moved. When the patch is ready, reply `accept`, `reject` or `revise: WHAT TO CHANGE`."
        ),
        tags=["code", "patch"],
        input_modes=["application/json"],
        output_modes=["text/markdown", "text/x-diff"],
    ),
)


def _endpoint(request: Request) -> str:
    """Any caller can write a proxy's headers, but the card is never cached, so it misleads only itself."""

    def forwarded(name: str, otherwise: str) -> str:
        return request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip() or otherwise

    host = forwarded("host", request.headers.get("host", ""))
    try:
        return str(AnyHttpUrl(f"{forwarded('proto', 'http')}://{host}{forwarded('prefix', '').rstrip('/')}/a2a"))
    except ValidationError:
        raise BadInput("the Host and X-Forwarded-* headers do not make a URL; check the proxy") from None


def serve(request: Request) -> Response:
    bearer = types.HTTPAuthSecurityScheme(scheme="Bearer", description="A token from `moot token create`.")
    card = types.AgentCard(
        name="Moot",
        description=ABOUT,
        version=version("moot"),
        supported_interfaces=[
            types.AgentInterface(url=_endpoint(request), protocol_binding="JSONRPC", protocol_version="1.0")
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"token": types.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[types.SecurityRequirement(schemes={"token": types.StringList()})],
        default_input_modes=["text/plain", "application/json"],
        default_output_modes=["text/markdown", "text/plain", "application/json"],
        skills=SKILLS,
    )
    return JSONResponse(agent_card_to_dict(card))
