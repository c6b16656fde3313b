"""The system calls that namespaces do not confine, refused by a filter in classic BPF. Docker has its own."""

import errno
import platform
import struct

LOAD, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT = 0, 4, 16
ALLOW, REFUSE = 0x7FFF0000, 0x50000 | errno.ENOSYS
X32 = 0x40000000  # a second numbering of the same calls
AF_VSOCK = 40  # reaches a virtual machine's host from any network namespace

MACHINES = ("x86_64", "aarch64")
AUDIT_CODES = (0xC000003E, 0xC00000B7)
SOCKET = (41, 198)
REFUSED = {
    "add_key": (248, 217),  # the keyring is inherited, and may hold the user's secrets
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "syslog": (103, 116),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425),  # opens sockets without `socket`
}


def program() -> bytes:
    """Empty on a machine whose numbers are not listed."""
    if platform.machine() not in MACHINES:
        return b""
    column = MACHINES.index(platform.machine())
    refuse = (RETURN, 0, 0, REFUSE)
    steps = [(LOAD, 0, 0, ARCHITECTURE), (IF_EQUAL, 1, 0, AUDIT_CODES[column]), refuse]
    steps += [(LOAD, 0, 0, NUMBER), (IF_AT_LEAST, 0, 1, X32), refuse]
    for numbers in REFUSED.values():
        steps += [(IF_EQUAL, 0, 1, numbers[column]), refuse]
    steps += [(IF_EQUAL, 0, 3, SOCKET[column]), (LOAD, 0, 0, FIRST_ARGUMENT), (IF_EQUAL, 0, 1, AF_VSOCK), refuse]
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, (RETURN, 0, 0, ALLOW)])
