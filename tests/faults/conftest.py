import fcntl
import os
import pickle

import pytest

from tests.faults import audit
from tests.faults.council import PLOTS
from tests.faults.debaters import DEBATES
from tests.faults.rig import rigged


@pytest.fixture(scope="session")
def shared_rig(tmp_path_factory):
    with rigged(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


def undisturbed(rig, tmp_path_factory, plots):
    """It is the same on every rig, so only the first of a run's processes to want it works it out."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with (folder / "-".join(plots)).open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not file.seek(0, os.SEEK_END):
            rig.start(1)
            pickle.dump(audit.undisturbed(rig, plots), file)
            rig.reset()
        file.seek(0)
        return pickle.load(file)


@pytest.fixture(scope="session")
def expected(shared_rig, tmp_path_factory):
    return undisturbed(shared_rig, tmp_path_factory, PLOTS)


@pytest.fixture
def rig(shared_rig, expected):
    yield shared_rig
    shared_rig.reset()


@pytest.fixture(scope="session")
def debated(shared_rig, tmp_path_factory):
    """As `expected`, for debates."""
    return undisturbed(shared_rig, tmp_path_factory, DEBATES)
