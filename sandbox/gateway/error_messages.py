"""Matches the text of a provider's error against known causes: bad key, no credit, unknown model or effort.

Providers quote requests in their errors, so an agent could plant such text. A sentence with a variable part
counts only at the start of the message, and a fixed phrase counts further in only if the request lacks it.
"""

import json
import re
from collections.abc import Iterator

from sandbox.gateway.dialects.shapes import string, table
from sandbox.gateway.request import Request

KEY = r"incorrect api key provided|api key not valid"
# Never "quota" or "billing" alone: Gemini's ordinary limit on requests a minute has both.
CREDIT = (
    r"(your )?credit balance is too low|(you have )?reached your (specified )?(workspace )?api usage limits?"
    r"|(this )?organization has been disabled|(you're )?out of extra usage|(your )?prepayment credits are depleted"
    r"|(your project has )?exceeded its monthly spending cap|used all available credits|insufficient (balance|credits)"
    r"|budget has been exceeded|billing hard limit|too many tokens per day"
)
EFFORT_FIELD = (
    r"(reasoning[._ ]?effort|output_config\.effort"
    r"|(generation_?config\.)?(thinking_?config\.)?thinking[_ ]?(level|budget))"
)
_QUOTE = "['\"`]?"
_FIELD = rf"{_QUOTE}{EFFORT_FIELD}\b{_QUOTE}"
EFFORT = (
    rf"^(the |parameter )?{_FIELD}.{{0,60}}?(not support|unsupported|should be|must be|invalid|not permitted)"
    rf"|^(unsupported|invalid|unknown|unrecognized)( value| option| parameter| (request )?argument)?"
    rf"( at| for| supplied)?:? {_FIELD}"
    rf"|^((this|the) )?(model )?(\S+ )?does not support (the )?(parameters?:? \[?)?({_FIELD}|effort\b|thinking$)"
    r"|^invalid reasoning value"
    r"|^(\d+ validation errors?:\s*|\[)\{'type': '\w+', 'loc': \('body', '(reasoning_|reasoning', ')effort'\)"
)
# What proxies put before the provider's own message.
_PREFIXES = re.compile(
    r"(\s*(litellm\.\w+|\w+(error|exception)( \w+error)?|(upstream|provider|api) error|error code: \d+|\d{3}"
    r"|/[\w/]+)(:| -)\s*|\{'error': '|b')*",
    re.IGNORECASE,
)
_MAX_CHARACTERS = 4096
_MAX_PROXIES = 3
# What the agent or its tools wrote. No provider opens an error with it.
_PROSE = ("content", "text", "system", "instructions", "output", "arguments", "description", "thinking")
_DATA = ("input", "args", "response", "input_schema", "parameters", "parametersJsonSchema", "schema")


def unknown_model(model: str) -> str:
    """Returns a regular expression for the ways in which providers say that a model doesn't exist."""
    name = rf"{_QUOTE}([\w./-]*/)?{re.escape(model.casefold())}(:latest)?{_QUOTE}"
    return (
        rf"^(the )?(requested |publisher )?(model:? {name}|models/{name}) (does not exist|(is |was )?not found)"
        rf"|^model: {name}$"  # all that Anthropic says
        rf"|^{name} is not a valid model|^model (does )?not (exist|found)|^(invalid|unknown) model\b"
        r"|invalid model name|model identifier is invalid|is not a valid model id"
    )


def unwrapped(message: str) -> str:
    """Returns the provider's own message, in lower case, without what proxies have wrapped it in."""
    message = message[:_MAX_CHARACTERS]
    for _ in range(_MAX_PROXIES):
        message = _PREFIXES.sub("", message, count=1).strip()
        if not (inner := _message_in(message)):
            break
        message = inner
    return message.casefold()


def _message_in(text: str) -> str:
    try:
        document = table(json.JSONDecoder().raw_decode(text)[0])
    except (ValueError, RecursionError):
        return ""
    return string(table(document.get("error", document)).get("message"))


def says(message: str, words: str, request: Request) -> bool:
    """Says whether an unwrapped message matches a pattern, in text that can't be a quote of the request."""
    found = re.search(rf"(?<![\\\w])(?:{words})", message)  # the `t` of a quoted `\t` begins no word
    if not found:
        return False
    if found.start() == 0:  # as in "KEY: Extra inputs are not permitted"
        names = [text for pair in settings(request) for text in pair if isinstance(text, str)]
        return not any(unwrapped(name).startswith(found[0]) for name in [*names, *request.headers.values()])
    return not any(found[0] in text.casefold() for text in _texts([request.body, request.headers]))


def settings(request: Request) -> Iterator[tuple[str, object]]:
    """Yields the keys of a request with their values, at any depth, apart from its prose and its tools' data."""
    waiting: list[tuple[str, object]] = list(request.body.items())
    while waiting:
        key, value = waiting.pop()
        if key in _DATA or (key in _PROSE and isinstance(value, str)):
            continue
        yield key, value
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += [(key, item) for item in value]


def _texts(value: object) -> Iterator[str]:
    """Yields every key and string in a JSON value."""
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), str):
            yield item
        elif isinstance(item, dict):
            waiting += [*item, *item.values()]
        elif isinstance(item, list):
            waiting += item
