"""Durations, rates, limits and retries as one short text each, for flags and profiles.

Each parser raises ValueError with a sentence that says what is expected.
"""

import math
import re
from typing import Any

from asyncengine.errors import ConfigurationError
from asyncengine.operations.scheduling import Limit, Retry

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"(?:[0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)"
_DURATION_PART = re.compile(rf"({_NUMBER})(ms|s|m|h)")
_RATE = re.compile(rf"({_NUMBER})/(s|m|h)")
_LIMIT = re.compile(r"(?:(?P<provider>[^=\s]+):)?(?P<types>[\w*?\[\]!-]+)=(?P<caps>.+)")
_RETRY_OPTION = re.compile(r",\s*(creates|\w+=[^,]*)$")


def parse_duration(text: str) -> float:
    if text != "0" and (not text or _DURATION_PART.sub("", text)):
        raise ValueError(f'"{text}" is not a duration, such as 500ms, 30s or 1h30m.')
    return math.fsum(float(amount) * _SECONDS[unit] for amount, unit in _DURATION_PART.findall(text))


def parse_rate(text: str) -> float:
    """Gives calls a second."""
    found = _RATE.fullmatch(text)
    if not found or not float(found[1]):
        raise ValueError(f'"{text}" is not a rate above 0, such as 5/s, 100/m or 5000/h.')
    return float(found[1]) / _SECONDS[found[2]]


def parse_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise ValueError(f'"{text}" is not a whole number from 1 to 999999999.')
    return int(text)


def parse_limit(text: str) -> Limit:
    """`[PROVIDER:]TYPES=CAPS`, where CAPS is a number at once, a rate, or both."""
    found = _LIMIT.fullmatch(text)
    if not found:
        raise ValueError(
            "A limit is [PROVIDER:]TYPES=N, =N/s or both, such as aws_instance=4, aws_route53_*=5/s "
            "or aws:*=20,10/s."
        )
    caps: dict[str, Any] = {}
    for cap in map(str.strip, found["caps"].split(",")):
        name, parse = ("per_second", parse_rate) if "/" in cap else ("concurrency", parse_count)
        if name in caps:
            raise ValueError("A limit has at most one number and one rate.")
        caps[name] = parse(cap)
    try:
        return Limit(found["types"], provider=found["provider"], **caps)
    except ConfigurationError as error:
        raise ValueError(error.diagnostics[0].detail) from None


def parse_retry(text: str) -> Retry:
    """`REGEX[,OPTION...]`. Options are taken off the end, so the expression may hold commas."""
    options: dict[str, Any] = {}
    while found := _RETRY_OPTION.search(text):
        text, option = text[: found.start()], _retry_option(found[1])
        if option.keys() & options.keys():
            raise ValueError(f"{found[1].partition('=')[0]} is given twice.")
        options |= option
    if not text or re.match(r"(attempts|wait|types)=", text):
        raise ValueError('A retry begins with a regular expression for the errors; "." matches any.')
    try:
        return Retry(text, **options)
    except ConfigurationError as error:
        raise ValueError(error.diagnostics[0].detail) from None


def _retry_option(text: str) -> dict[str, Any]:
    match text.partition("="):
        case "creates", "", _:
            return {"creates": True}
        case "attempts", _, attempts:
            return {"attempts": parse_count(attempts)}
        case "types", _, types if types:
            return {"types": types}
        case "wait", _, wait:
            first, dots, longest = wait.partition("..")
            initial = parse_duration(first)
            most = parse_duration(longest) if dots else max(initial, Retry.max_seconds)
            if most < initial:
                raise ValueError(f'In "{wait}" the first wait is longer than the longest.')
            return {"initial_seconds": initial, "max_seconds": most}
    raise ValueError(f'"{text}" is none of attempts=N, wait=FIRST[..LONGEST], types=PATTERN and creates.')
