import pytest

from tests.faults import audit
from tests.faults.debaters import DEBATES
from tests.faults.rig import rigged


@pytest.fixture(scope="session")
def shared_rig(tmp_path_factory):
    with rigged(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture(scope="session")
def expected(shared_rig):
    shared_rig.start(1)
    found = audit.undisturbed(shared_rig)
    shared_rig.reset()
    return found


@pytest.fixture
def rig(shared_rig, expected):
    yield shared_rig
    shared_rig.reset()


@pytest.fixture(scope="session")
def debated(shared_rig):
    """As `expected`, for debates."""
    shared_rig.start(1)
    found = audit.undisturbed(shared_rig, DEBATES)
    shared_rig.reset()
    return found
