"""A program that prepares what bubblewrap cannot, in a mount namespace of its own, and then becomes bubblewrap.

- The overlay of the snapshot. Bubblewrap's own has no cap on its size.
- For root, the change to an ordinary user, to whom process limits apply. That user may not be able to reach
  the folders that the sandbox needs, so they are first mounted under STAGE, with root's files shown as its own.

It starts once per command, so it imports next to nothing. Its arguments:

    TREE TMPFS_OPTIONS [FOLDER...] -- BUBBLEWRAP...     (TREE is empty for no overlay)
"""

# ruff: noqa: PTH102, PTH123
import ctypes
import os
import sys

STAGE = "/tmp"  # covered, in this namespace only: the overlay is at `work`, and the folders at `0`, `1`...
NOBODY = 65534
NEW_MOUNTS, NEW_USERS = 0x20000, 0x10000000
BIND, RECURSIVE, PRIVATE = 0x1000, 0x4000, 0x40000
OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442  # the same on every architecture
AT_CWD, AT_EMPTY_PATH, CLONE_TREE, FROM_EMPTY_PATH, READ_ONLY, ID_MAPPED = -100, 0x1000, 1, 4, 1, 0x100000

libc = ctypes.CDLL(None, use_errno=True)


def checked(what: str, result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    arguments = source.encode(), target.encode(), kind.encode(), ctypes.c_ulong(flags), options.encode()
    checked(f"mount {target}", libc.mount(*arguments))


def syscall(number: int, *arguments: int | bytes) -> int:
    wide = [ctypes.c_long(value) if isinstance(value, int) else value for value in (number, *arguments)]
    return checked(f"system call {number}", libc.syscall(*wide))


def write(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())


def user_namespace(mapping: str) -> int:
    """A new user namespace, as a descriptor. Only a process outside one can map more ids than its own."""
    (ready, say_ready), (done, say_done) = os.pipe(), os.pipe()
    if (child := os.fork()) == 0:
        os.close(say_done)
        libc.unshare(NEW_USERS)
        os.write(say_ready, b".")
        os.read(done, 1)
        os._exit(0)
    try:
        os.close(say_ready)
        os.read(ready, 1)
        write(f"/proc/{child}/uid_map", mapping)
        write(f"/proc/{child}/gid_map", mapping)
        return os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    finally:
        os.close(say_done)
        os.waitpid(child, 0)


def leave_host_mounts() -> bool:
    """True if this took a user namespace, as it does for everyone but a root with all its powers."""
    user, group = os.geteuid(), os.getegid()
    unprivileged = user != 0 or libc.unshare(NEW_MOUNTS) != 0
    if user != 0:
        checked("unshare", libc.unshare(NEW_USERS | NEW_MOUNTS))
        write("/proc/self/setgroups", "deny")
        write("/proc/self/uid_map", f"{user} {user} 1")
        write("/proc/self/gid_map", f"{group} {group} 1")
    elif unprivileged:
        checked("setns", libc.setns(user_namespace(f"0 0 1\n{NOBODY} {NOBODY} 1"), NEW_USERS))
        checked("unshare", libc.unshare(NEW_MOUNTS))
    mount("none", "/", flags=RECURSIVE | PRIVATE)
    return unprivileged


def attach_as_nobodys(folder: int, target: str, owners: int) -> None:
    copy = syscall(OPEN_TREE, folder, b"", AT_EMPTY_PATH | CLONE_TREE | os.O_CLOEXEC)
    attributes = bytes((ctypes.c_uint64 * 4)(READ_ONLY | ID_MAPPED, 0, 0, owners))
    syscall(MOUNT_SETATTR, copy, b"", AT_EMPTY_PATH, attributes, len(attributes))
    syscall(MOVE_MOUNT, copy, b"", AT_CWD, target.encode(), FROM_EMPTY_PATH)


def stage(tree: str, tmpfs_options: str, folders: list[str]) -> None:
    is_root, unprivileged = os.geteuid() == 0, leave_host_mounts()
    sources = {str(number): folder for number, folder in enumerate(folders)} | ({"tree": tree} if tree else {})
    opened = {name: os.open(folder, os.O_PATH) for name, folder in sources.items()}
    owners = user_namespace(f"0 {NOBODY} 1") if is_root else -1
    mount("tmpfs", STAGE, "tmpfs", options="mode=755")
    os.chdir(STAGE)
    for name, folder in opened.items():
        os.mkdir(name)
        if is_root and os.fstat(folder).st_uid == 0:
            try:
                attach_as_nobodys(folder, name, owners)
                continue
            except OSError:
                if name == "tree":  # the others need only be readable
                    raise
        elif is_root and name == "tree":
            raise OSError("the snapshot belongs to another user")
        mount(f"/proc/self/fd/{folder}", name, flags=BIND | RECURSIVE)
    if tree:
        os.mkdir("disk")
        mount("tmpfs", "disk", "tmpfs", options=tmpfs_options)
        for name in ("disk/upper", "disk/scratch", "work"):
            os.mkdir(name)
        if is_root:
            os.chown("disk/upper", NOBODY, NOBODY)
        if unprivileged:  # before Linux 6.6 this fails, and so would replacing a folder
            os.setxattr("disk/scratch", "user.moot", b"")
        marks = "userxattr" if unprivileged else "redirect_dir=off,metacopy=off,index=off"
        mount("overlay", "work", "overlay", options=f"lowerdir=tree,upperdir=disk/upper,workdir=disk/scratch,{marks}")


def main(tree: str, tmpfs_options: str, *rest: str) -> None:
    folders, command = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    is_root = os.geteuid() == 0
    os.umask(0o022)
    write("/proc/self/oom_score_adj", "1000")  # when the host runs out of memory, the sandbox goes first
    if tree or is_root:
        stage(tree, tmpfs_options, list(folders))
    if is_root:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    for number in range(1, 32):  # commands would inherit the signals that Python and the worker ignore
        libc.signal(number, None)
    os.execv(command[0], command)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(str(error))
