"""Fits passages into a context window. Every cut is marked, and nothing essential is ever cut."""

from moot.protocol.quoting import quote
from moot.protocol.record import Passage
from moot_workers.turn.steps import Cut

BYTES_PER_TOKEN = 3  # low for prose and code alike, so estimates err on the safe side
FRAME_BYTES = 56  # a passage's heading marks and quoting
MARK_BYTES = 112


class TooLarge(Exception):
    def __init__(self, needed: int) -> None:
        self.needed = needed


def size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def mark(ref: str, shown: int, length: int, *, fetchable: bool) -> str:
    how = f'; recall(ref="{ref}", offset={shown}) has the rest' if fetchable else ""
    return f"[Cut after {shown:,} of {length:,} characters{how}]"


def head(text: str, room: int) -> str:
    return text[:room].encode()[:room].decode(errors="ignore")


def block(passage: Passage, text: str) -> str:
    """A passage, with all or the start of its text."""
    return "\n".join(filter(None, [f"## {passage.title}", quote(text) if passage.quoted and text else text]))


def fit(passages: dict[str, Passage], room: int, *, fetchable: bool) -> tuple[list[str], list[Cut]]:
    """`passages` are by ref, and `room` is in bytes. Passages of one weight share alike what is left for them."""
    sizes = {ref: size(passage.text) for ref, passage in passages.items()}
    least = {ref: sizes[ref] if p.weight == "essential" else min(sizes[ref], MARK_BYTES) for ref, p in passages.items()}
    spare = room - sum(size(passage.title) + FRAME_BYTES + least[ref] for ref, passage in passages.items())
    if spare < 0:
        raise TooLarge(room - spare)
    wanted = {ref: min(sizes[ref] - least[ref], passage.most or room) for ref, passage in passages.items()}
    granted = dict.fromkeys(passages, 0)
    for weight in ("useful", "background"):
        wanting = sorted((ref for ref, passage in passages.items() if passage.weight == weight), key=wanted.__getitem__)
        for served, ref in enumerate(wanting):
            granted[ref] = min(wanted[ref], spare // (len(wanting) - served))
            spare -= granted[ref]

    blocks, cuts = [], []
    for ref, passage in passages.items():
        whole = least[ref] + granted[ref] == sizes[ref]
        text = passage.text if whole else head(passage.text, granted[ref])
        blocks.append(block(passage, text))
        if not whole:
            blocks[-1] += "\n" + mark(ref, len(text), len(passage.text), fetchable=fetchable)
            cuts.append(Cut(ref=ref, title=passage.title, shown=len(text), length=len(passage.text)))
    return blocks, cuts
