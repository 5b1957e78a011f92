"""`Api`: a model vendor's default URL, key variable, authentication header and error format."""

from collections.abc import Callable
from dataclasses import dataclass

from sandbox.gateway.dialects.shapes import Json


def typed_error(status: int, message: str) -> Json:
    """Returns an error in the shape that both Anthropic's and OpenAI's clients can show."""
    kind = "invalid_request_error" if status < 429 else "rate_limit_error" if status == 429 else "api_error"
    return {"type": "error", "error": {"type": kind, "message": message}}


@dataclass(frozen=True)
class Api:
    name: str  # a provider's `api` in benchmark.toml
    vendor: str  # as the price table and opencode call it
    url: str  # of the built-in provider
    key_env: str
    model_prefixes: tuple[str, ...]  # of the models that go to the built-in provider unless told otherwise
    version: str  # the path that requests start with
    url_has_version: bool  # whether its SDKs take a base URL that ends in that path
    url_env: str  # the variable from which its SDKs take their base URL
    auth: str  # `bearer`, or the header that carries the key
    other_key_envs: tuple[str, ...] = ()  # more variables in which its SDKs look for a key
    token_beta: str = ""  # the beta feature that makes it take the key for a subscription's token
    spell_effort: Callable[[str], str] = str.lower  # as its own SDKs send one
    error: Callable[[int, str], Json] = typed_error  # from a status and a message
