"""What the scripted members claim about the bundled project, and the checks that Moot runs on it."""

from typing import Any

PURE = "quote() depends only on its arguments."
STALE = "A cached quote() misses a change of rate."
SAFE = "With only base_price() cached, prices follow rates."
SLOW = "base_price() is the slow step."
SLOW_LINE = "time.sleep(0.05)  # the slow catalogue service"


def check(name: str, cached: str | None, program: str, predicted: str) -> dict[str, Any]:
    caching = f"pricing.{cached} = functools.cache(pricing.{cached})\n" if cached else ""
    files = [{"path": name, "content": f"import functools, pricing\n{caching}{program}"}]
    return {"files": files, "command": f"python3 {name}", "output_contains": predicted}


def rate_check(name: str, cached: str | None, predicted: str) -> dict[str, Any]:
    program = (
        'before = pricing.quote("lamp", "EUR")\n'
        'pricing.set_rate("EUR", 0.5)\n'
        'print(before, "->", pricing.quote("lamp", "EUR"))\n'
    )
    return check(name, cached, program, predicted)
