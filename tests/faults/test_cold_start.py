"""A worker that takes over many turns at once loads all their SDKs at once."""

import subprocess
import sys

RACE = """
import sys, threading, time
import openai
from moot.config import OperatorConfig
from moot_workers import providers

halfway = threading.Event()

class Slow:
    def find_spec(self, name, *_):
        if name == "httpx._api":
            halfway.set()
            time.sleep(1)

provider = providers.connect(OperatorConfig().endpoints({"OPENAI_API_KEY": "unused"})["openai"])
http = provider.http
sys.meta_path.insert(0, Slow())
threading.Thread(target=__import__, args=["httpx"]).start()
assert halfway.wait(30)
provider.open_sdk(http)
"""


def test_openais_sdk_opens_while_another_thread_is_loading_httpx():
    """Nothing is sent."""
    ended = subprocess.run([sys.executable, "-c", RACE], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
