"""Takes a turn: claims it, has its executor run it, and settles it."""

import errno
import logging
from contextlib import nullcontext

from moot import logs
from moot.config import Endpoint
from moot.engine import budget, lifecycle
from moot.engine.budget import Delay
from moot.engine.runtime import LeaseLost
from moot.errors import NotFound
from moot.protocol.record import MENDABLE, Failure, Result
from moot.store import metrics, turns
from moot.store.database import Down
from moot_workers.providers.types import Cancelled
from moot_workers.runners.turn import RunnerTurn
from moot_workers.turn.journal import Journal, Parked
from moot_workers.turn.steps import GaveUp
from moot_workers.turn.testing import Testing
from moot_workers.turn.turn import ApiTurn
from moot_workers.worker import Worker

log = logging.getLogger(__name__)

SUSPECT_DEATHS, FATAL_DEATHS = 2, 5


def take(worker: Worker, campaign_id: str, turn_id: str) -> bool:
    """Whether the turn is settled. It never raises, since that would break the chord."""
    try:
        endpoints = worker.endpoints()
        with worker.runtime.campaign(campaign_id) as locked:
            take_over = worker.may_take_over and all(lease.turn_id != turn_id for lease in worker.held.copy().values())
            lease = lifecycle.claim(locked, turn_id, worker.id, worker.queues, take_over=take_over)
            if lease is None:
                return turns.is_settled(locked.sql, turn_id)
            if lease.took_over:
                metrics.tally(locked.sql, turn_id, "taken_over")
        if lease.took_over:
            log.warning("turn taken over", extra=logs.fields(deaths=lease.deaths))
        with worker.holding(lease) as lost:
            journal, endpoint = Journal(worker, lease, lost), endpoints.get(lease.summons.seat.provider)
            return journal.outlast(lambda: _hold(worker, journal, endpoint))
    except Down as error:
        log.warning("turn %s is left for the sweeper: %s", turn_id, error)
    except (LeaseLost, Cancelled, NotFound):
        log.info("turn %s was stopped or taken over", turn_id)
    except Exception:
        log.exception("turn %s was left for the sweeper", turn_id)
    return False


def _hold(worker: Worker, journal: Journal, endpoint: Endpoint | None) -> bool:
    lease = journal.lease
    try:
        result = _guarded(worker, journal, endpoint)
    except (LeaseLost, Cancelled, *Down):
        raise
    except Exception as error:
        log.exception("turn %s met a fault", lease.turn_id)
        message = f"the worker failed ({type(error).__name__}); its log has the details"
        journal.queue(lambda locked: budget.write_off(locked, lease.turn_id))
        result = journal.commit(
            lambda locked: lifecycle.cut_short(locked, lease.turn_id, Failure(cause="worker", message=message))
        )
    if isinstance(result, Parked):
        return False
    if result.failure and result.failure.cause in MENDABLE:
        journal.add(GaveUp(message=result.failure.message))  # a retry goes on from here, with the files as they are
    elif journal.workspace:
        journal.set_workspace({})
    journal.queue(lambda locked: metrics.tally(locked.sql, lease.turn_id, "failed" if result.failure else "answered"))
    journal.commit(lambda locked: lifecycle.settle(locked, lease, result))
    outcome = {"provider": lease.summons.seat.provider, "failure": result.failure and result.failure.cause}
    log.info("turn settled", extra=logs.fields(phase=lease.summons.phase, **outcome))
    return True


def _guarded(worker: Worker, journal: Journal, endpoint: Endpoint | None) -> Result | Parked:
    """Turns that keep dying with their workers run one at a time, so that the one at fault is told from the rest."""
    deaths = journal.lease.deaths
    if deaths >= FATAL_DEATHS:
        return Result(failure=Failure(cause="crash", message=f"{deaths} workers in a row were lost at the same step"))
    if order := journal.lease.summons.order:
        return Testing(journal, order).run()
    seat = journal.lease.summons.seat  # a login never falls back to a key, nor the reverse
    runner, endpoint = (worker.runners().get(seat.provider), None) if seat.login else (None, endpoint)
    if not (endpoint or runner):
        return journal.park(Delay("time", 5, "this worker has lost its provider's key"))
    suspect = deaths >= SUSPECT_DEATHS
    if suspect and not worker.suspect_slot.acquire(blocking=False):
        return journal.park(Delay("time", 1))
    try:
        with worker.listener.following(journal.lease.campaign_id) if journal.lease.summons.terms else nullcontext():
            if endpoint:
                return ApiTurn(worker, journal, endpoint).run()
            assert runner
            return RunnerTurn(worker, journal, runner).run()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        return journal.park(Delay("time", 5, f"the disk of {worker.host} is full"))
    finally:
        if suspect:
            worker.suspect_slot.release()
