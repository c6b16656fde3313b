"""Installs Moot as its users do, with nothing left from development, and runs the demos, the workspace and Tab.

It downloads every package and takes minutes, so it runs only when named: pytest -n0 tests/deploy/installs.py

What is installed is the last commit. As root, half of the installs are made by `nobody`. NEWER_PYTHON names a second
interpreter for half of them, and zsh and fish are tried if they are on PATH; `nobody` must be able to run all three.
"""

import json
import os
import pty
import pwd
import re
import select
import shutil
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2
import pytest
from uv import find_uv_bin

pytestmark = pytest.mark.timeout(1200)

ROOT = Path(__file__).parents[2]
PYTHON = shutil.which("python3", path="/usr/local/bin:/usr/bin")
NEWER = os.environ.get("NEWER_PYTHON", PYTHON)
NETWORK = re.compile(r"SSL_CERT_.*|PIP_(CERT|INDEX_URL)|UV_(DEFAULT_INDEX|INDEX_URL)|DOCKER_HOST|OLLAMA_HOST")
VIEWS = ("live", "argument", "result", "turns", "graph", "chat")


@dataclass
class Newcomer:
    home: Path
    account: pwd.struct_passwd | None

    @property
    def options(self):
        environment = {name: value for name, value in os.environ.items() if NETWORK.fullmatch(name)}
        environment |= {"HOME": str(self.home), "PATH": f"{self.home}/.local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        ids = self.account and {"user": self.account.pw_uid, "group": self.account.pw_gid, "extra_groups": []}
        return {"cwd": self.home, "env": environment | {"TERM": "xterm"}, **(ids or {})}

    def run(self, *command):
        ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **self.options)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def type(self, shell, keys):
        """What a terminal shows once these keys have been pressed at the shell's prompt."""
        ours, theirs = pty.openpty()
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        with subprocess.Popen(["setsid", "--ctty", "--wait", shell, "-i"], **streams, **self.options):
            os.close(theirs)
            shown = b""
            while b"\x1b[?2004h" not in shown and select.select([ours], [], [], 60)[0]:  # its line editor has started
                shown += os.read(ours, 4096)
            os.write(ours, f"{keys}; exit\n".encode())
            with suppress(OSError):
                while piece := os.read(ours, 4096):
                    shown += piece
        os.close(ours)
        return shown.decode()


@pytest.fixture(scope="module")
def public():
    """A wheel that was built from the source package, a repository and uv, where any user can read them."""
    with tempfile.TemporaryDirectory(prefix="moot-installs-", dir="/var/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        subprocess.run(["git", "clone", "--quiet", "--no-hardlinks", ROOT, folder / "clone"], check=True)
        shutil.copy(find_uv_bin(), folder / "uv")
        subprocess.run([folder / "uv", "build", "--quiet", "--out-dir", folder, folder / "clone"], check=True)
        yield folder


@pytest.fixture(
    scope="module",
    params=[
        ("pip", "wheel", PYTHON, False),
        ("pip", "git", NEWER, True),
        ("uv", "wheel", NEWER, False),
        ("uv", "git", PYTHON, True),
    ],
    ids=lambda case: f"{case[0]}-{case[1]}",
)
def newcomer(request, public):
    tool, source, python, ordinary = request.param
    account = pwd.getpwnam("nobody") if ordinary and os.geteuid() == 0 else None
    user = Newcomer(Path(tempfile.mkdtemp(dir=public)), account)
    package = next(public.glob("*.whl"))
    if source == "git":
        package = f"git+{shutil.copytree(public / 'clone', user.home / 'clone').as_uri()}"
    if account:
        subprocess.run(["chown", "-R", f"{account.pw_uid}:{account.pw_gid}", user.home], check=True)
    if tool == "uv":
        user.run(public / "uv", "tool", "install", "--python", python, package)
    else:
        user.run(python, "-m", "venv", ".local")
        user.run("pip", "install", package)
    shutil.rmtree(user.home / "clone", ignore_errors=True)
    yield user
    user.run("moot", "down")
    shutil.rmtree(user.home)


@pytest.fixture(scope="module")
def campaigns(newcomer):
    assert "contradicted" in newcomer.run("moot", "demo")
    assert re.search(r"After +the shop's own tests: OK", newcomer.run("moot", "demo", "implement"))
    newcomer.run("moot", "demo", "debate")
    return json.loads(newcomer.run("moot", "list", "--json"))


def test_the_demos_run(campaigns):
    ends = [(each["kind"], each["state"]) for each in campaigns]
    assert ends == [("debate", "signed"), ("implement", "ready"), ("plan", "accepted"), ("plan", "ready")]


def test_the_workspace_has_its_pages_and_their_files(newcomer, campaigns):
    service = dict(line.split("=", 1) for line in newcomer.run("moot", "env").splitlines())
    pages = ["/", "/convene", "/graph", f"/campaigns/{campaigns[1]['id']}/patch"]
    pages += [f"/campaigns/{each['id']}/{view}" for each in campaigns for view in VIEWS]
    with httpx2.Client(
        base_url=service["MOOT_URL"], headers={"Authorization": f"Bearer {service['MOOT_TOKEN']}"}
    ) as web:
        html = "".join(web.get(page).raise_for_status().text for page in pages)
        files = set(re.findall(r'"(/static/[^"]+)"', html))
        assert {name.rpartition(".")[2] for name in files} == {"css", "js", "svg"}
        assert all(web.get(name).raise_for_status().content for name in files)
    assert "/open#code=" in newcomer.run("moot", "open", "--print")
    assert "</html>" in newcomer.run("moot", "export", campaigns[0]["id"], "--html")


@pytest.mark.parametrize("name", ["bash", "zsh", "fish"])
def test_tab_completes_a_command_an_option_and_an_id(newcomer, campaigns, name):
    shell = shutil.which(name) or pytest.skip(f"{name} is not on PATH")
    assert f"{name} completion installed" in newcomer.run(shell, "-c", "moot --install-completion; true")
    plan = campaigns[2]["id"]
    if name == "fish":  # it can be asked without a terminal
        for typed, whole in (("expo", "export"), ("export --bri", "--brief"), (f"export {plan[:6]}", plan)):
            assert newcomer.run(shell, "-c", f"complete -C 'moot {typed}'").split()[0] == whole
    else:
        loading = "\t" * (name == "zsh")  # Typer's script spends a session's first Tab on that
        assert "SHA-256" in newcomer.type(shell, f"moot expo{loading}\t--bri\t{plan[:6]}\t")
