"""The mends in `recovery/broker.py`. Where a test shows kombu's own fault first, it fails once the mend can go."""

import signal
import socket
from contextlib import suppress
from types import SimpleNamespace

import kombu.utils.functional
import pytest
import redis
from billiard import einfo
from celery.exceptions import Ignore
from celery.worker.consumer import Consumer
from kombu.transport.redis import Channel

from moot import celery_app
from moot_workers.recovery import broker
from tests.faults import audit
from tests.faults.relay import Relay, redis_socket
from tests.faults.rig import until
from tests.support import stack


@pytest.fixture
def mend(monkeypatch):
    """Undone after the test."""
    monkeypatch.setattr(Channel, "_connparams", Channel._connparams)
    monkeypatch.setattr(Consumer, "ensure_connected", Consumer.ensure_connected)
    monkeypatch.setattr(einfo._Frame, "Code", einfo._Frame.Code)
    return broker.mend


def test_the_code_of_a_traceback_is_copied_once(mend):
    def copy():
        try:
            raise Ignore
        except Ignore:
            return einfo.ExceptionInfo(internal=True).tb.tb_frame.f_code

    assert copy() is not copy()
    mend()
    assert copy() is copy()


def test_an_ack_on_a_torn_down_channel_is_an_error_that_celery_survives(shared_rig, mend):
    """A worker also listens for broadcasts. Leaving those fails when Redis is gone, and the channel closes halfway."""
    with celery_app.create(shared_rig.running.redis_url) as app, app.connection_for_read() as connection:
        queue, survivable = connection.SimpleQueue("torn-down"), connection.connection_errors
        broadcasts = kombu.Queue("broadcasts", kombu.Exchange("broadcasts", "fanout"), auto_delete=True)
        kombu.Consumer(connection.default_channel, [broadcasts]).consume()
        connection.default_channel.brpop_timeout = 300  # so that one is surely waiting when Redis dies
        queue.put("task")
        message = queue.get(timeout=60)
        with suppress(TimeoutError):
            connection.drain_events(timeout=0.05)
        with shared_rig.outage("valkey", signal.SIGKILL):
            connection.collect(socket_timeout=1)  # these two as Celery's consumer does
            with suppress(AttributeError):
                connection.close()
        with pytest.raises(AttributeError):
            message.ack()
        mend()
        with pytest.raises(survivable):
            message.ack()


def test_the_pauses_between_reconnections_stay_short(mend, monkeypatch, tmp_path):
    class Enough(BaseException):
        pass

    def longest_pause():
        pauses = [0]

        def sleep(seconds):
            pauses[-1] += seconds

        def tried(*_):
            pauses.append(0)
            if len(pauses) > 20:
                raise Enough

        monkeypatch.setattr(kombu.utils.functional, "sleep", sleep)
        monkeypatch.setattr("celery.worker.consumer.consumer.error", tried)
        app = celery_app.create(f"unix://{tmp_path}/none")
        consumer = SimpleNamespace(app=app, first_connection_attempt=False, broker_connection_retry_attempt=0)
        with suppress(Enough):
            Consumer.ensure_connected(consumer, app.connection_for_read())
        return max(pauses)

    assert longest_pause() >= 30
    mend()
    assert 0 < longest_pause() <= 2 * broker.RECONNECT_SECONDS


def test_a_queue_that_was_added_is_still_served_after_a_connection_dies_in_silence(rig, expected):
    with Relay(socket.create_server(("127.0.0.1", 0)), redis_socket(rig)) as relay:
        (worker,) = rig.joined(rig.launch(env={"MOOT_REDIS_URL": f"redis://127.0.0.1:{relay.port}"}))
        config = stack.config(rig.models.url)
        (worker.log.parent / "config.toml").write_text(config.replace("providers.patient", "providers.late"))
        rig.client.survey()
        until(lambda: rig.sql("SELECT 1 FROM workers WHERE 'turns:late:sandbox' = ANY(queues)"), "the new queue")
        relay.forget()
        run = audit.follow(rig, audit.submit(rig))
        assert audit.audit(rig, [run], expected).problems == []

        with redis.Redis.from_url(rig.running.redis_url) as server:
            server.client_kill_filter(_type="normal")
        rig.script()
        assert rig.plan(("late:ada", "gpt:bob")).state == "ready"
