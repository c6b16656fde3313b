"""Exit codes."""

DONE, FAILED, BAD_INPUT, WAITING, NO_AGREEMENT, LOST = range(6)
INTERRUPTED = 130

BY_STATE = {
    "ready": DONE,
    "accepted": DONE,
    "signed": DONE,
    "failed": FAILED,
    "cancelled": FAILED,
    "rejected": FAILED,
    "needs_human": WAITING,
    "unsigned": NO_AGREEMENT,
    "no_quorum": NO_AGREEMENT,
}
