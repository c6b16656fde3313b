"""A Python index and an npm registry on loopback, behind a password, with packages made on the spot."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

PASSWORD = "index-password-5d1c"
LOGIN = "Basic " + base64.b64encode(f"moot:{PASSWORD}".encode()).decode()

# A build backend with no needs of its own. `wheel` is the files of the wheel that it makes.
BACKEND = """
import zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    files = wheel()
    info = "{name}-{version}.dist-info/"
    files[info + "METADATA"] = "Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n" + files.pop("more", "")
    files[info + "WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files[info + "entry_points.txt"] = files.pop("points", "")
    files[info + "RECORD"] = ""
    with zipfile.ZipFile(folder + "/{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return "{name}-{version}-py3-none-any.whl"
build_editable = build_wheel
"""
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def tarball(folder, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{folder}/{path}")
            member.size, member.mode = len(text.encode()), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        index, path = self.server, unquote(self.path)
        index.asked.append((self.command, path, self.headers.get("authorization")))
        kind, body = index.pages.get(path, ("text/plain", b""))
        refused = index.private and self.headers.get("authorization") != LOGIN
        self.send_response(401 if refused else index.refusals.get(path, 200 if body else 404))
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_PUT = do_GET


class Index(ThreadingHTTPServer):
    def __init__(self, private):
        super().__init__(("127.0.0.1", 0), Handler)
        self.private, self.pages, self.asked = private, {}, []
        self.refusals = {}  # statuses, by path
        self.url = f"http://127.0.0.1:{self.server_port}"

    def config(self, password=PASSWORD):
        url = self.url.replace("//", f"//moot:{password}@")
        return f'[environments]\nenabled = true\npython_index = "{url}/simple"\nnode_registry = "{url}/npm"\n'

    def link(self, name, href):
        page = self.pages.get(f"/simple/{name}/", ("", b""))[1]
        self.pages[f"/simple/{name}/"] = "text/html", page + f'<a href="{href}">file</a>\n'.encode()

    def _file(self, name, file, content):
        self.pages[f"/files/{file}"] = "application/octet-stream", content
        self.link(name, f"../../files/{file}#sha256={hashlib.sha256(content).hexdigest()}")

    def wheel(self, name, version, requires=()):
        packed, info = io.BytesIO(), f"{name}-{version}.dist-info"
        needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(f"{name}.py", f"VERSION = {version!r}\n")
            archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
            archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            archive.writestr(f"{info}/RECORD", "")
        self._file(name, f"{name}-{version}-py3-none-any.whl", packed.getvalue())

    def source(self, name, version, code):
        files = {"pyproject.toml": BUILD_SYSTEM, "backend.py": BACKEND.format(name=name, version=version) + code}
        self._file(name, f"{name}-{version}.tar.gz", tarball(f"{name}-{version}", files))

    def npm(self, name, version, files, **fields):
        manifest = {"name": name, "version": version, **fields}
        path = f"/npm/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        self.pages[path] = "application/gzip", tarball("package", {"package.json": json.dumps(manifest), **files})
        versions = json.loads(self.pages.get(f"/npm/{name}", ("", "{}"))[1]).get("versions", {})
        versions[version] = {**manifest, "dist": {"tarball": self.url + path}}
        page = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
        self.pages[f"/npm/{name}"] = "application/json", json.dumps(page).encode()


@contextmanager
def serving(private=True):
    with Index(private) as index:
        threading.Thread(target=index.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield index
        finally:
            index.shutdown()
