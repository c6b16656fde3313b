import os
import re

from hypothesis import settings

# Tests talk only to servers that they start: no key, base URL, proxy or Docker engine of the developer's is in reach.
OUTSIDE = re.compile(
    r"(MOOT|ANTHROPIC|OPENAI|OPENROUTER|GEMINI|GOOGLE|OLLAMA|DOCKER|LANG(SMITH|CHAIN))_.*|PG.*|.*_PROXY", re.I
)
for name in [name for name in os.environ if OUTSIDE.fullmatch(name)]:
    del os.environ[name]
os.environ["DOCKER_HOST"] = "unix:///dev/null/no-engine.sock"
os.environ["CLAUDE_CONFIG_DIR"] = os.environ["CODEX_HOME"] = "/dev/null/no-login"
os.environ["OLLAMA_HOST"] = "127.0.0.1:0"
os.environ["MOOT_ENVIRONMENTS"] = "off"  # a test that wants one turns them on, with an index of its own

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.docker_engine", "tests.support.stack", "tests.support.owners"]
