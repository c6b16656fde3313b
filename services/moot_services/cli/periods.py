"""The ends of a period, as people type them. Whatever names no offset is in this machine's time zone."""

import re
from datetime import date, datetime, time, timedelta

from moot.errors import BadInput

_UNITS = {"minutes": "m|mins?|minutes?", "hours": "h|hours?", "days": "d|days?", "weeks": "w|weeks?"}
FORMS = "a date (2027-01-04, today), a month (2027-01), a time (14:30, 2027-01-04T14:30) or a span (30m, 12h, 7d, 2w)"


def moment(written: str, now: datetime, *, closing: bool) -> datetime:
    """A day or a month that closes a period is part of it."""
    if re.fullmatch(r"\s*\d+ ?M\s*", written):
        raise BadInput(f"--{'until' if closing else 'since'}: {written!r} may be minutes or months; write 30m or 30d")
    try:
        found = _read(written.strip().lower(), now, closing)
        return found.astimezone()
    except (ValueError, OverflowError, OSError):
        raise BadInput(f"--{'until' if closing else 'since'}: {written[:60]!r} is not {FORMS}") from None


def _read(text: str, now: datetime, closing: bool) -> datetime:
    for unit, names in _UNITS.items():
        if span := re.fullmatch(rf"(\d+(?:\.\d+)?) ?(?:{names})(?: ago)?", text):
            return now - timedelta(**{unit: float(span[1])})
    if re.fullmatch(r"\d{4}-\d\d", text):
        first = datetime.fromisoformat(f"{text}-01")
        return (first + timedelta(days=31 * closing)).replace(day=1)
    if re.match(r"\d\d?:", text):
        return datetime.combine(now.date(), time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", text.upper())))
    days = {"today": now.date(), "yesterday": now.date() - timedelta(days=1)}
    try:
        day = days.get(text) or date.fromisoformat(text)
    except ValueError:
        return datetime.fromisoformat(text.upper())
    return datetime.combine(day + timedelta(days=closing), time())
