"""Workers that are forks of one process which has already loaded Moot and the SDKs, so each saves two CPU seconds."""

import importlib
import multiprocessing
import os
import sys
import tempfile
from contextlib import suppress

import psutil

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(["moot_workers.__main__", "anthropic", "openai", "google.genai"])


def _become(module, arguments, env, log):
    os.environ.clear()
    os.environ.update(env)
    os.umask(0o022)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv, tempfile.tempdir = [module, *arguments], None
    importlib.import_module(module).main()


class Forked:
    """As much of a `Popen` as the tests use."""

    def __init__(self, module, arguments, env, log):
        self._process = SERVER.Process(target=_become, args=(module, arguments, env, log))
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate
        self._known = psutil.Process(self.pid)

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, f"process {self.pid} has not ended in {timeout} s"
        return self.poll()

    def send_signal(self, number):
        with suppress(psutil.NoSuchProcess):
            self._known.send_signal(number)
