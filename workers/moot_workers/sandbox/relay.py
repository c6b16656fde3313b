"""Carries many connections over one pair of streams. It runs at both ends of a door, inside on any Python 3.7+.

A frame is a line: `>`, a verb, the connection's number, its data in base64, and a full stop, which a line that
was cut short lacks. Each piece of data is acknowledged once it has been passed on, so a connection that nobody
reads holds up no other, and neither end buffers more than a window of it.
"""

from __future__ import annotations

import asyncio
import binascii
import itertools
import os
import socket
import sys
from contextlib import suppress
from functools import partial

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

MARK = b">"
OPEN, DATA, TAKEN, CLOSE = b"open", b"data", b"taken", b"close"  # empty data ends one direction
PIECE = 48 * 1024
LONGEST_LINE = 2 * PIECE
WINDOW = 8  # pieces
MAX_CONNECTIONS = 256
REFUSAL_SECONDS = 5  # an end that opens connections and reads nothing must not hold up the other


class Connection:
    def __init__(self) -> None:
        self.arrived: asyncio.Queue[bytes | None] = asyncio.Queue()  # None once the other end has closed
        self.room = asyncio.Semaphore(WINDOW)
        self.task: asyncio.Future[None] | None = None


class Relay:
    def __init__(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        self._write = write
        self._connections: dict[int, Connection] = {}

    async def send(self, verb: bytes, number: int, data: bytes = b"") -> None:
        await self._write(b"%s%s %d %s .\n" % (MARK, verb, number, binascii.b2a_base64(data, newline=False)))

    async def receive(self, pipe: int, doors: dict[bytes, Callable[[], Awaitable[Streams]]]) -> None:
        """Until the pipe ends. Raises LookupError, ValueError or OSError if the other end breaks the protocol."""
        lines = asyncio.StreamReader(LONGEST_LINE)
        with os.fdopen(pipe, "rb", 0) as file:
            protocol = asyncio.StreamReaderProtocol(lines)
            transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, file)
            try:
                async for line in lines:
                    verb, number, data, _stop = line[1:].split(b" ")
                    await self._on_frame(verb, int(number), binascii.a2b_base64(data), doors)
            finally:
                transport.close()

    async def _on_frame(
        self, verb: bytes, number: int, data: bytes, doors: dict[bytes, Callable[[], Awaitable[Streams]]]
    ) -> None:
        connection = self._connections.get(number)
        if connection is None:
            if verb == OPEN and len(self._connections) < MAX_CONNECTIONS:
                self.carry(number, doors[data])
            elif verb == OPEN:
                await asyncio.wait_for(self.send(CLOSE, number), REFUSAL_SECONDS)
        elif verb == TAKEN:
            connection.room.release()
        elif connection.arrived.qsize() > WINDOW + 1:
            raise ValueError("more data than the window")
        else:
            connection.arrived.put_nowait(data if verb == DATA else None)

    def carry(self, number: int, connect: Callable[[], Awaitable[Streams]]) -> None:
        connection = self._connections[number] = Connection()
        connection.task = asyncio.ensure_future(self._carry(number, connection, connect))

    async def _carry(self, number: int, connection: Connection, connect: Callable[[], Awaitable[Streams]]) -> None:
        with suppress(OSError):
            reader, writer = await connect()
            writer.transport.set_write_buffer_limits(0)  # so that what is drained has left
            sending = asyncio.ensure_future(self._send_all(number, connection, reader))
            try:
                await self._pass_on(number, connection, writer, sending)
            finally:
                sending.cancel()
                writer.transport.abort()
        with suppress(OSError):
            await self.send(CLOSE, number)
        del self._connections[number]

    async def _pass_on(
        self, number: int, connection: Connection, writer: asyncio.StreamWriter, sending: asyncio.Future[None]
    ) -> None:
        """Until the other end closes, or both directions have ended."""
        while True:
            data = await connection.arrived.get()
            if data is None:
                return
            if data:
                writer.write(data)
                await writer.drain()
                await self.send(TAKEN, number)
            else:
                sending.add_done_callback(lambda _: connection.arrived.put_nowait(None))
                with suppress(OSError):  # what it has said must still arrive
                    writer.write_eof()

    async def _send_all(self, number: int, connection: Connection, reader: asyncio.StreamReader) -> None:
        try:
            data = b"."
            while data:
                await connection.room.acquire()
                data = await reader.read(PIECE)
                await self.send(DATA, number, data)
        except OSError:
            connection.arrived.put_nowait(None)


async def serve(listeners: list[socket.socket]) -> None:
    """The sandbox's end. Its writes block, since the supervisor shares that stream."""

    async def write(line: bytes) -> None:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()

    relay, numbers = Relay(write), itertools.count()

    def accepted(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        number = next(numbers)

        async def announce() -> Streams:
            await relay.send(OPEN, number, b"%d" % port)
            return reader, writer

        relay.carry(number, announce)

    for listener in listeners:
        await asyncio.start_server(partial(accepted, listener.getsockname()[1]), sock=listener)
    await relay.receive(0, {})


def main(ports: list[str]) -> None:
    """Returns once the ports listen, and leaves a process behind to serve them."""
    listeners = [socket.socket(proto=socket.IPPROTO_TCP) for _ in ports]
    for number, port in enumerate(ports):
        listeners[number].bind(("127.0.0.1", int(port)))
        listeners[number].listen(MAX_CONNECTIONS)
    if os.fork() == 0:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        with suppress(OSError):  # so that a command's `pkill python` spares it
            os.write(os.open("/proc/self/comm", os.O_WRONLY), b"moot-door")
        asyncio.run(serve(listeners))


if __name__ == "__main__":
    main(sys.argv[1:])
