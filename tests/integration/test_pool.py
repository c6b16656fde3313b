"""Many threads on few connections."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from moot.store import database
from tests.support.waiting import until


def test_connections_go_to_threads_in_order_and_only_a_stall_is_an_outage(shared_stack, monkeypatch):
    single, served = database.Database(shared_stack.running.database_url, size=1), []

    def use(name):
        with single.begin():
            served.append(name)

    with ThreadPoolExecutor(5) as pool:
        with single.begin():
            for number in range(5):
                pool.submit(use, number)
                until(lambda number=number: len(single._line._waiting) > number)
        use("newcomer")
    assert served == [0, 1, 2, 3, 4, "newcomer"]

    monkeypatch.setattr(database, "STALL_SECONDS", 0.01)
    with single.begin(), pytest.raises(database.Down):
        use("never")
    use("afterwards")
    assert served[-1] == "afterwards"
    single.engine.dispose()
