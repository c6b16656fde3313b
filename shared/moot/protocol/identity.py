"""When two names are one model. In doubt they are, since a false quorum is the worse mistake."""

import re
from collections.abc import Iterable

QUORUM = 2

_TUNED = ("instruct", "it", "chat", "meta")
_PREFIX = re.compile(r"^((us|eu|apac|global)\.)?(anthropic|openai|google|meta|amazon|mistral|cohere|deepseek)\.")
_SUFFIX = re.compile(
    r"([-@](20\d\d-?\d\d-?\d\d|\d\d-20\d\d|\d\d-\d\d|latest|preview|exp|00\d|v\d+:\d+)"
    r"|:(latest|free|nitro|floor|online|beta|thinking|extended|exacto)"
    r"|[-.:](gguf|i?q\d(_\w+)?|b?f16|fp(8|16)|awq|gptq))$"
)


def identity(model: str) -> str:
    """Drops what gateways, release dates and file formats add to a model's name."""
    name = _PREFIX.sub("", model.strip().lower().rpartition("/")[2][:300])
    while (shorter := _SUFFIX.sub("", name)) != name:
        name = shorter
    # Gateways also reorder a name, as in claude-4.5-sonnet, and may or may not say that it is tuned for chat.
    pieces = [piece for piece in re.findall(r"\d+[bm]?\b|\d+|[^\W\d]+", name.replace("_", "-")) if piece not in _TUNED]
    return "-".join(sorted(p for p in pieces if not p.isdigit()) + [p for p in pieces if p.isdigit()])


def distinct(models: Iterable[str | None]) -> int:
    """A model that the provider did not name counts for nothing."""
    return len({identity(model) for model in models if model} - {""})
