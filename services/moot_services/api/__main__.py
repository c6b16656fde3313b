"""The API process. `moot serve` and the local stack start it."""

import argparse
import gc
import logging
import socket
import sys

import uvicorn

from moot import logs
from moot.engine.runtime import Runtime
from moot.errors import MootError
from moot.settings import Settings
from moot.store import setup
from moot_services.api.app import create
from moot_services.api.headers import Guarded
from moot_services.api.request_log import RequestLog


def main() -> None:
    parser = argparse.ArgumentParser(prog="moot serve")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8700)
    parser.add_argument("--fd", type=int, help="a listening socket to serve on instead")
    options = parser.parse_args()
    try:
        runtime = Runtime(Settings())
        setup.require_current(runtime.database)
    except MootError as error:
        sys.exit(f"error: {error}")
    logs.start()
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)  # which says where it listens
    config = uvicorn.Config(
        RequestLog(Guarded(create(runtime))),
        host=options.host,
        port=options.port,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=1,
    )
    gc.freeze()  # what is loaded by now lives for good, so the collector need not keep walking it
    uvicorn.Server(config).run(None if options.fd is None else [socket.socket(fileno=options.fd)])


if __name__ == "__main__":
    main()
