"""How long a provider wants us to wait, from its headers or its words."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, tzinfo

from pawl.failures import catalog
from pawl.failures.fault import Fault

_UNITS = {"ms": 0.001, "m": 60, "s": 1, "h": 3600, "d": 86400}
_NUMBER = r"\d{1,15}(?:\.\d+)?"
_SPAN = rf"({_NUMBER}) ?(ms|milliseconds?|s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hours?|hrs?|d|days?)"
_SPANS = rf"(?:{_SPAN}(?![a-z])(?:,? and |,? )?)+"
_CUE = r"(?:again|retry|reset|regain access|wait|available)[a-z_]*[\"':= ]*"
_LEAD = rf"{_CUE}(?:(?:in|after|at|on|for|until|about)[ :]+)*"
_STAMP = r"(\d{4}-\d\d-\d\d)(?:t| at | )(\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(z|utc|[+-]\d\d:?\d\d)?"
_CLOCK = r"(\d\d?)(?=:\d\d| ?[ap]m)(?::(\d\d))?(?::(\d\d))? ?([ap]m)?(?: \(?(utc|\w+/[\w/+-]+))?"
_EPOCHS_FROM = 1e9


def seconds_until_reset(text: str, now: float) -> float | None:
    """Reads "try again in 1m30s", "resets at 3pm (Europe/Paris)", timestamps and the like."""
    if found := re.search(rf"{_LEAD}({_SPANS})", text, re.I):
        return _duration(found[1])
    if found := re.search(rf"resets?_(?:at|in_seconds)\W+({_NUMBER})", text, re.I):
        return _delay(found[1], now)
    if found := re.search(rf"(?:{_LEAD}|limit reached\|)(\d{{10,13}})\b", text, re.I):
        return _delay(found[1], now)
    try:
        if found := re.search(_LEAD + _STAMP, text, re.I):
            zone = (found[3] or "Z").upper().replace("UTC", "Z")
            return _delay(f"{found[1]}T{found[2]}{zone}", now)
        if found := re.search(_LEAD + _CLOCK, text, re.I):
            return _until_clock(found, now)
    except (ValueError, LookupError):
        return None  # No such hour or zone, so no time was stated.
    return None


def retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """From `Retry-After` and its finer twin. The headers' names must be in lower case."""
    if re.fullmatch(_NUMBER, milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    return _delay(headers.get("retry-after", ""), now)


def exhausted_until(headers: Mapping[str, str], now: float) -> float | None:
    """The latest reset among the rate limits of which nothing remains."""
    delays = (
        _delay(headers.get(name.replace("remaining", "reset"), ""), now)
        for name, value in headers.items()
        if "ratelimit" in name and "remaining" in name and value == "0"
    )
    return max((delay for delay in delays if delay is not None), default=None)


def _delay(value: str, now: float) -> float | None:
    """From seconds, a duration, an epoch in seconds or milliseconds, or a date."""
    if re.fullmatch(_NUMBER, value):
        number = float(value)
        if number < _EPOCHS_FROM:
            return number
        return max(0.0, (number / 1000 if number > 1000 * _EPOCHS_FROM else number) - now)
    if re.fullmatch(_SPANS, value):
        return _duration(value)
    from email.utils import parsedate_to_datetime

    try:
        moment = (datetime.fromisoformat if value[:4].isdigit() else parsedate_to_datetime)(value)
    except ValueError:
        return None
    return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now)


def _duration(text: str) -> float:
    spans = re.findall(rf"{_SPAN}(?![a-z])", text.lower().replace("millisecond", "ms "))
    return sum(float(number) * _UNITS.get(unit, _UNITS[unit[0]]) for number, unit in spans)


def _until_clock(found: re.Match[str], now: float) -> float:
    hour, minute, second = (int(part or 0) for part in found.groups()[:3])
    if found[4]:
        hour = hour % 12 + (12 if found[4].lower() == "pm" else 0)
    today = datetime.fromtimestamp(now, _zone(found[5]))
    moment = today.replace(hour=hour, minute=minute, second=second, microsecond=0)
    # A time that has only just passed means now, not tomorrow.
    if moment < today - timedelta(minutes=1):
        moment += timedelta(days=1)
    return max(0.0, moment.timestamp() - now)


def _zone(name: str | None) -> tzinfo | None:
    from zoneinfo import ZoneInfo

    if name is None:
        return None
    return UTC if name.upper() == "UTC" else ZoneInfo(name)


_LONGEST_NOTICE = 400
_WORDS = ("limit", "usage", "capacity", "quota")  # These spare compiling the patterns.
_KIND = r"(?:usage|session|rate|daily|weekly|monthly|\d+-hour)"
_NOTICE = (
    rf"you(?:['\u2019]ve| have) (?:hit|reached|exceeded) (?:your|the) (?:\w+ )?(?:{_KIND} )*limit"
    r"|you(?:['\u2019]re| are) out of (?:extra )?usage"
    r"|you have exhausted your (?:\w+ )?(?:capacity|quota)"
    rf"|(?:{_KIND}[ _])+limit[ _](?:has been |was )?(?:reached|exceeded|hit)|quota exceeded"
)
_OPENING = r"\W*(?:(?:api|error|sorry|the|your|claude|ai|code|codex|gemini|opus|sonnet)\W+)*"


def answered_with(answer: str) -> Fault | None:
    """If the answer is nothing but a notice. One that only talks about limits is not."""
    could_be = len(answer) <= _LONGEST_NOTICE and any(word in answer.lower() for word in _WORDS)
    if not could_be or not re.match(rf"{_OPENING}(?:{_NOTICE})", answer, re.I):
        return None
    limit = _limit(answer)
    # With no time in it, "Rate limit exceeded errors are now retried" is an answer.
    return limit if limit.facts or re.match(r"(?i)\W*you\b", answer) else None


def failed_with(complaint: str) -> Fault | None:
    """If the last words of a program that failed hold a notice."""
    found = re.search(_NOTICE, complaint, re.I)
    return _limit(complaint[found.start() :][:_LONGEST_NOTICE]) if found else None


def _limit(notice: str) -> Fault:
    evidence = " ".join(notice.split())
    if (seconds := seconds_until_reset(notice, time.time())) is None:
        return Fault(catalog.PROVIDER_QUOTA, evidence)
    return Fault(catalog.PROVIDER_USAGE_LIMIT, evidence, retry_after=seconds)
