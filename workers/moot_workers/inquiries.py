"""Answers the API's inquiries: seat this council, try this project's tests, or say what this worker can do."""

import logging
from concurrent.futures import ThreadPoolExecutor

from moot import spec
from moot.config import DEMO_PROVIDERS, Endpoint
from moot.engine.inquiries import Inquiry, Response
from moot.errors import MootError
from moot.protocol.identity import identity
from moot.seating import ProviderReport, Survey
from moot.store import fleet
from moot_workers import providers, seating
from moot_workers.environments import trial
from moot_workers.providers.types import ProviderError
from moot_workers.runners import seating as runners
from moot_workers.tools import commands
from moot_workers.worker import Worker

log = logging.getLogger(__name__)

PROPOSED = 3


def answer(worker: Worker, inquiry_id: str) -> None:
    with worker.runtime.database.begin() as sql:
        row = fleet.take_inquiry(sql, inquiry_id)
    if row:
        inquiry = Inquiry.model_validate(row["question"])
        worker.refresh()  # so that it serves the queues of a provider that was added a moment ago
        response = _respond(worker, inquiry)
        with worker.runtime.database.begin() as sql:
            fleet.answer_inquiry(sql, inquiry_id, response.model_dump_json())
        if inquiry.for_campaign:
            worker.runtime.dispatch.advance(row["batch"], "request")


def _respond(worker: Worker, inquiry: Inquiry) -> Response:
    try:
        if inquiry.spec:
            return seating.check(worker, inquiry, inquiry.spec)
        if inquiry.trial:
            worker.reload()
            return Response(readiness=trial.readiness(worker, *inquiry.trial))
        return Response(survey=_survey(worker, inquiry.owner))
    except MootError as error:
        return Response(refusal=str(error))
    except Exception as error:
        log.exception("an inquiry failed")
        return Response(refusal=f"the worker met a fault in Moot ({type(error).__name__}); its log has the details")


def _survey(worker: Worker, owner: str) -> Survey:
    endpoints = [endpoint for name, endpoint in worker.reload().items() if name not in DEMO_PROVIDERS]
    with ThreadPoolExecutor(len(endpoints)) as pool:
        reports = tuple(pool.map(_report, endpoints))
    described, problem = _tried(worker, None)
    return Survey(
        providers=reports,
        proposal=_proposal(reports),
        sandbox=described,
        sandbox_problem=problem,
        runners=tuple(runners.report(worker, runner, owner) for runner in worker.runners().values()),
        toolchains={name: _tried(worker, name)[1] for name in worker.config.toolchains},
    )


def _tried(worker: Worker, toolchain: str | None) -> tuple[str | None, str | None]:
    """The sandbox's description, or else its problem."""
    try:
        return commands.describe(worker, spec.Sandbox(toolchain=toolchain)), None
    except MootError as error:
        return None, str(error)


def _report(endpoint: Endpoint) -> ProviderReport:
    report = ProviderReport(name=endpoint.name, key_variable=endpoint.key_variable, configured=endpoint.usable)
    if not endpoint.usable:
        return report
    try:
        return report.model_copy(update={"models": tuple(providers.connect(endpoint).models())})
    except ProviderError as error:
        return report.model_copy(update={"problem": str(error)})


def _proposal(reports: tuple[ProviderReport, ...]) -> tuple[str, ...]:
    """The first new model of each provider. A provider seats a second only if the council would have just one."""
    chosen: dict[str, str] = {}
    for size in (PROPOSED, 2):
        for report in reports:
            model = next((model for model in report.models if identity(model) not in chosen), None)
            if model and len(chosen) < size:
                chosen[identity(model)] = f"{report.name}:{model}"
    return tuple(chosen.values()) if len(chosen) > 1 else ()
