"""`moot usage`."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from moot.errors import BadInput
from moot.text import count, dollars, one_line
from moot_services.cli import output
from moot_services.cli.options import Many, chosen
from moot_services.cli.output import Json

if TYPE_CHECKING:
    from moot.usage import Report, Sums

commands = typer.Typer()

HEADINGS = ("CALLS", "INPUT", "CACHED", "OUTPUT", "COST", "CACHE SAVED", "LIGHT SAVED", "CHARS SPARED")


@commands.command()
def usage(
    by: Annotated[
        Many,
        Option(metavar="WHAT", help="campaign (the default), phase, member or model; repeat, or join with commas."),
    ] = None,
    since: Annotated[
        str | None, Option(metavar="WHEN", help="As in 7d, 12h, today, 14:30, 2027-01 or 2027-01-04; in local time.")
    ] = None,
    until: Annotated[str | None, Option(metavar="WHEN", help="Likewise. A day or a month is included.")] = None,
    campaign: Annotated[str | None, Option(metavar="ID", help="Only this one, with its sub-councils.")] = None,
    limit: Annotated[int, Option(min=0, help="How many rows, dearest first. The total is of all.")] = 30,
    json: Json = False,
) -> None:
    """Sum your calls, tokens, savings and dollars."""
    from datetime import datetime
    from typing import get_args

    from moot.usage import Dimension
    from moot_services.cli import periods, service

    now, dimensions = datetime.now().astimezone(), chosen("--by", by or ["campaign"], get_args(Dimension))
    start = None if since is None else periods.moment(since, now, closing=False)
    end = None if until is None else periods.moment(until, now, closing=True)
    if start and end and start >= end:
        raise BadInput(f"the period is empty: --since {since} is not before --until {until}")
    report = service.connect("read").usage(dimensions, since=start, until=end, campaign=campaign, limit=limit)
    if json:
        output.result(output.as_json(report))
    else:
        _show(report)


def _money(sums: "Sums", field: str) -> str:
    if sums.priced is None:
        return "unknown"
    amount = getattr(sums.priced, field)
    known = "-" * (amount < 0) + dollars(abs(amount))
    return known if not sums.unpriced_calls else f"{known} + unknown" if amount else "unknown"


def _figures(sums: "Sums") -> list[str]:
    hits = f"{sums.cached_tokens:,} {f'({sums.cached_tokens / (sums.input_tokens or 1):.0%})':>5}"
    money = [_money(sums, field) for field in ("cost_usd", "saved_by_cache_usd", "saved_by_light_usd")]
    return [
        f"{sums.calls:,}",
        f"{sums.input_tokens:,}",
        hits,
        f"{sums.output_tokens:,}",
        *money,
        f"{sums.spared_chars:,}",
    ]


def _show(report: "Report") -> None:
    ends = {"from": report.since, "before": report.until}
    period = ", ".join(f"{word} {end.astimezone():%Y-%m-%d %H:%M %Z}" for word, end in ends.items() if end)
    total = report.total
    if not total.calls:
        output.say(f"No calls {period or 'yet'}.")
    else:
        output.say(f"Usage {period or 'of all time'}")
        _table(report)
    if report.more_rows:
        output.say(f"The total includes {count(report.more_rows, 'more row')}; raise --limit to see them.")
    if total.unpriced_calls:
        output.say(
            f"The price of {count(total.unpriced_calls, 'call')} is unknown. The operator can set a model's `price`."
        )
    if total.estimated_calls:
        output.say(f"The usage of {count(total.estimated_calls, 'call')} is estimated, at the most that it could be.")
    if gone := report.deleted:
        months = ", in the whole months (UTC) that this period touches" if period else ""
        output.say(
            f"Not included: {count(gone.campaigns, 'deleted campaign')}, with {count(gone.calls, 'call')}, "
            f"{gone.input_tokens + gone.output_tokens:,} tokens and a cost of {dollars(gone.cost_usd)}{months}."
        )


def _table(report: "Report") -> None:
    names = [[one_line(getattr(line, name) or "-", 60) for name in report.by] for line in report.rows]
    names = [[name.upper() for name in report.by], *names, ["total", *[""] * (len(report.by) - 1)]]
    figures = [HEADINGS, *map(_figures, (*report.rows, report.total))]
    widths = [max(map(len, column)) for column in zip(*figures, strict=True)]
    titles = ["QUESTION" * ("campaign" in report.by), *(one_line(line.title or "", 40) for line in report.rows), ""]
    output.table([[*a, *map(str.rjust, b, widths), c] for a, b, c in zip(names, figures, titles, strict=True)])
