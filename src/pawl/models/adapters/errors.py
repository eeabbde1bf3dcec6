"""What a provider's refusal means: the one place where it is given a row of the catalog."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.rows import Row
from pawl.models import rate_limits
from pawl.models.adapters.text import mended

MAX_MESSAGE = 1000
MAX_SEARCHED = 20_000
# A longer wait than this is no matter of pacing requests: an allowance has run out.
LONGEST_RATE_LIMIT_SECONDS = 300

# The status that an error inside a 200 stream would have had, by its type or code.
_IMPLIED_STATUS = {
    401: r"authentication_error|permission_error|invalid_api_key",
    402: r"billing_error",
    404: r"not_found",
    413: r"request_too_large",
    429: r"rate_limit|usage_limit|resource_exhausted|too_many_requests",
    400: r"invalid_|_policy|_mismatch|context_length|context_size",
}
_NO_CREDIT = (
    r"insufficient[_ ](quota|credit|balance|funds)|credit balance|billing_(hard_limit|not_active)"
    r"|out of credits|budget has been exceeded|budget_exceeded|key limit exceeded"
)
_ALLOWANCE = r"usage[_ ]limit|spend(ing)?[_ ]limit|month|weekly|daily|per[- ]day|allowance"
_QUOTA = r"quota|credits"
_PACING = r"per[-_ ]?min|per second|\b[rt]pm\b|e\.g\. check quota"
_BAD_KEY = r"api[_ ]key[_ ](is )?(not valid|invalid|expired)|(invalid|incorrect|a valid)[_ ]api.key"
_NO_MODEL = (
    r"model_not_found|deploymentnotfound|(invalid|unknown|no such|not a valid) model"
    r"|\bmodels?\b.{0,100}(not found|not exist|decommissioned)|no endpoints found for"
)
_OVERFLOW = (
    r"context[_ ](length|window|size|limit)|(prompt|input) is too long|maximum prompt length"
    r"|input token count.{0,40}exceeds|maximum model length|reduce the length of the messages"
    r"|too many (input )?tokens|exceeded model token limit|input tokens exceed"
)
_WINDOW = (
    r"maximum (?:context|prompt|model) length (?:is|of) (\d+)",
    r"n_ctx\W+(\d+)",
    r"\d+ tokens > (\d+)",
    r"context limit: \d+ \+ \d+ > (\d+)",
    r"number of tokens allowed \(?(\d+)",
    r"context (?:length|window|size) (?:is only |is |of |\()(\d+)",
    r"(?:token limit:|configured limit of) (\d+)",
)
_OUTPUT_LIMIT = r"max_?(completion_|output_?|new_)?tokens"
_MAX_OUTPUT = (
    r"\d+ > (\d+), which is the maximum",
    r"at most (\d+)",
    r"(?:less than or equal to|<=|maximum (?:value )?(?:is|of)|model limit of) `?(\d+)",
    r"range.{0,30}\[\d+, ?(\d+)\]",
)
_REASONING = (
    r"thinking.{0,40}block|redacted_thinking|expected `thinking`|signature|\brs_\w+"
    r"|encrypted[_ ]content(?! is not supported)"
    r"|reasoning_(content|details)|type 'reasoning'|'reasoning' item"
)
_HEADLINES = {
    catalog.PROVIDER_AUTH: "Authentication failed",
    catalog.MODEL_NOT_FOUND: "Model not found",
    catalog.PROVIDER_QUOTA: "The quota is spent",
    catalog.PROVIDER_RATE_LIMIT: "Rate limit reached",
    catalog.PROVIDER_USAGE_LIMIT: "Usage limit reached",
    catalog.PROVIDER_OUTAGE: "The provider failed",
    catalog.PROVIDER_TIMEOUT: "Request timeout",
    catalog.PROVIDER_UNREACHABLE: "The proxy wants other credentials",
    catalog.CONTEXT_OVERFLOW: "The request is too long",
    catalog.REASONING_REJECTED: "Earlier reasoning was refused",
    catalog.PROVIDER_REJECTED: "The request was refused",
}


def classify(status: int, body: str, headers: Mapping[str, str], url: str) -> Fault:
    """Name an error response, or an error event in a stream, whose status is then 200."""
    error = _error_in(body)
    message = _message(error) or body.strip() or "no message"
    text = f"{message}\n{body}"[:MAX_SEARCHED]
    meant = _implied_status(error) if status == 200 else status
    wait = _wait(meant, text, headers)
    row = _row(meant, text, wait)

    facts: dict[str, Any] = {"retry_after": wait, "status": status}
    if row is catalog.CONTEXT_OVERFLOW:
        facts["window"] = _number(_WINDOW, text)
    if row is catalog.PROVIDER_REJECTED and _says(_OUTPUT_LIMIT, text):
        facts["max_output"] = _number(_MAX_OUTPUT, text)

    where = f"HTTP {status}" if meant == status else f"error {meant} inside HTTP {status}"
    evidence = f"{_HEADLINES[row]} ({where}): {' '.join(message.split())[:MAX_MESSAGE]}"
    if 300 <= status < 400:
        place = headers.get("location", "elsewhere").partition("?")[0]
        evidence += f". {url} redirects to {place}; if you trust that, make it the api_base"
    elif status in (404, 405) and not _says(r"\bmodel|\brs_", text.replace(url, "")):
        evidence += f". Nothing answers at {url}, so the base URL (api_base) may be wrong"
    stated = {name: value for name, value in facts.items() if value is not None}
    return Fault(row, mended(evidence), **stated)


def _row(status: int, text: str, wait: float | None) -> Row:
    if status == 402 or _says(_NO_CREDIT, text):
        return catalog.PROVIDER_QUOTA
    if status == 429 or (status in (400, 403) and _says(r"(usage|spend(ing)?)[_ ]limit", text)):
        return _limit(text, wait)
    # Gateways wrap an upstream's overflow in a 5xx, where sending it again would never help.
    if status == 413 or _says(_OVERFLOW, text):
        return catalog.CONTEXT_OVERFLOW
    if status >= 500 or status in (409, 425, 498, 499):
        return catalog.PROVIDER_OUTAGE
    if status in (400, 404, 422) and _says(_REASONING, text):
        return catalog.REASONING_REJECTED
    if status != 401 and _says(_NO_MODEL, text):
        return catalog.MODEL_NOT_FOUND
    if status in (401, 403) or _says(_BAD_KEY, text):
        flagged = _says(r"moderation|flagged", text)
        return catalog.PROVIDER_REJECTED if flagged else catalog.PROVIDER_AUTH
    return {
        404: catalog.MODEL_NOT_FOUND,
        407: catalog.PROVIDER_UNREACHABLE,
        408: catalog.PROVIDER_TIMEOUT,
    }.get(status, catalog.PROVIDER_REJECTED)


def _limit(text: str, wait: float | None) -> Row:
    if _says(r"request too large", text):  # Larger than a whole minute's allowance of tokens.
        return catalog.CONTEXT_OVERFLOW
    if _says(r"quotaid\W+\w*perday", text):  # Gemini states a delay of seconds even for these.
        return catalog.PROVIDER_QUOTA
    if wait is not None:
        lasting = wait > LONGEST_RATE_LIMIT_SECONDS or _says(_ALLOWANCE, text)
        return catalog.PROVIDER_USAGE_LIMIT if lasting else catalog.PROVIDER_RATE_LIMIT
    spent = _says(f"{_ALLOWANCE}|{_QUOTA}", text) and not _says(_PACING, text)
    return catalog.PROVIDER_QUOTA if spent else catalog.PROVIDER_RATE_LIMIT


def _wait(status: int, text: str, headers: Mapping[str, str]) -> float | None:
    now = time.time()
    waits = (
        rate_limits.retry_after(headers, now),
        rate_limits.exhausted_until(headers, now) if status == 429 else None,
        rate_limits.seconds_until_reset(text, now),
    )
    return next((round(wait, 3) for wait in waits if wait is not None), None)


def _error_in(body: str) -> dict[str, Any]:
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    if isinstance(value, list) and value:  # Gemini's comes in a list.
        value = value[0]
    if not isinstance(value, dict):
        return {}
    return value["error"] if isinstance(value.get("error"), dict) else value


def _message(error: dict[str, Any]) -> str:
    message = error.get("message") or error.get("error") or error.get("detail") or ""
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter's upstream, verbatim.
        return f"{message}: {metadata['raw']}"
    return str(message)


def _implied_status(error: dict[str, Any]) -> int:
    labels = " ".join(str(error.get(field)) for field in ("code", "status", "type"))
    if found := re.search(r"\b[45]\d\d\b", labels):
        return int(found[0])
    return next((status for status, kind in _IMPLIED_STATUS.items() if _says(kind, labels)), 500)


def _says(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.I) is not None


def _number(patterns: tuple[str, ...], text: str) -> int | None:
    plain = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
    found = (re.search(pattern, plain, re.I) for pattern in patterns)
    return next((int(match[1]) for match in found if match), None)
