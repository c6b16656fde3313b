"""What Moot knows about a language model, and what a call to one uses."""

from typing import Literal

from pydantic import Field

from moot.shapes import Shape, Strict

Api = Literal["anthropic", "responses", "gemini", "chat"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]


class Price(Strict):
    """Dollars per million tokens. Cache reads and writes cost as much as other input unless they are given."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


class Tokens(Shape):
    """One call's usage. `input` includes the cache reads and writes; `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Profile(Shape):
    """How to call one model of one provider, found out before any spend."""

    model: str  # the id to send
    resolved: str  # the id that the provider says this stands for
    context_window: int
    max_output_tokens: int  # the most that the model can write in one call
    tools: bool = True
    schema_with_tools: bool = True  # the answer's schema can be enforced while tools are on offer
    efforts: tuple[Effort, ...] = ()
    local: bool = False  # served by llama.cpp, Ollama or the like
    concurrency: int | None = None  # calls that the provider takes at once; None for no limit
    timeout_seconds: float = 600  # the longest silence to wait out
    price: Price | None = None  # the operator's price, which comes before the public list
    listed_as: tuple[str, str] | None = None  # provider and model in the public price list
    quirks: tuple[str, ...] = ()  # the adapter's own notes to itself
    notes: tuple[str, ...] = ()  # for the human: what was assumed, and how to set it
