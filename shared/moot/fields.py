"""Kinds of value that recur in what people and models write."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, StringConstraints


def _http(url: str) -> str:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return url


def _variable_name(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("must be the name of an environment variable, not the key itself")
    return name


BaseUrl = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_http)]
VariableName = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_variable_name)]
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
OneOrMore = BeforeValidator(lambda items: [items] if isinstance(items, str) else items)
