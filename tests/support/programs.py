"""One install of Postgres, Valkey and bubblewrap for all tests, kept in the user's cache folder."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs

from moot_services.local import programs

CACHE = platformdirs.user_cache_path("moot") / "test-programs"


def share(home):
    """Lets a fresh MOOT_HOME use the cached install."""
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (home / "programs").is_symlink():
        (home / "programs").symlink_to(CACHE)


@functools.cache
def bubblewrap():
    """The path of a `bwrap` that root can still run after it has dropped its privileges."""
    programs.ensure(CACHE, ["bubblewrap"], print)
    if os.geteuid() != 0:
        return CACHE / "bubblewrap/bin/bwrap"
    public = Path(tempfile.mkdtemp(prefix="moot-test-", dir="/var/tmp"))
    atexit.register(shutil.rmtree, public, ignore_errors=True)
    public.chmod(0o711)
    programs.publish(CACHE, ["bubblewrap"], public)
    return public / "bubblewrap/bin/bwrap"
