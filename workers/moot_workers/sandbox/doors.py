"""The host's end of a sandbox's doors.

Their traffic travels on the supervisor's own input and report, so the sandbox needs no network and no mount, and
the engine may be on another machine. The host connects to the job's sockets and to nothing that a frame names.
"""

import asyncio
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from moot_workers.sandbox import relay
from moot_workers.sandbox.types import File

FILES = {"/moot/relay.py": File(Path(relay.__file__).read_bytes())}


class Doors:
    def __init__(self, sockets: Mapping[int, Path], archive: IO[bytes]) -> None:
        """`input` gives the archive, and then frames."""
        reading, self._outgoing = os.pipe()
        self._incoming, writing = os.pipe()
        self.input, self._frames = os.fdopen(reading, "rb", 0), os.fdopen(writing, "wb")
        self._ending = threading.Lock()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(sockets, archive)), daemon=True)
        self._thread.start()

    async def _serve(self, sockets: Mapping[int, Path], archive: IO[bytes]) -> None:
        loop = asyncio.get_running_loop()
        protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
        transport, _ = await loop.connect_write_pipe(lambda: protocol, os.fdopen(self._outgoing, "wb", 0))
        writer = asyncio.StreamWriter(transport, protocol, None, loop)

        async def write(data: bytes) -> None:
            if transport.is_closing():
                raise BrokenPipeError
            writer.write(data)
            await writer.drain()

        async def send_archive() -> None:
            with suppress(OSError):  # the supervisor has ended, and its report says why
                while data := archive.read(2**20):
                    await write(data)

        sending = asyncio.create_task(send_archive())
        doors = {b"%d" % port: partial(asyncio.open_unix_connection, path) for port, path in sockets.items()}
        with suppress(LookupError, ValueError, OSError):  # the command wrote into the stream, and loses its doors
            await relay.Relay(write).receive(self._incoming, {**doors})
        sending.cancel()
        if not transport.is_closing():
            transport.abort()

    def on_frame(self, line: bytes) -> None:
        with self._ending, suppress(OSError, ValueError):  # the doors have closed
            if line.endswith(b" ."):
                self._frames.write(line + b"\n")
                self._frames.flush()

    def close(self) -> None:
        """Ends every connection, and `input`."""
        with self._ending, suppress(OSError):
            self._frames.close()
        self._thread.join()
