"""Removes API keys from a provider's responses before the agent sees them, as errors may quote the key."""

import re
from collections.abc import AsyncIterator, Iterable
from typing import Any

_PLACEHOLDER = "[the key]"
_SHORTEST_SECRET = 8  # a placeholder such as "x" would be found in every reply
_MAX_BACKSLASHES = 8  # each proxy that wraps an error in JSON doubles them
_ESCAPE_CHARACTERS = "\\%&#;ux0123456789abcdefABCDEF"


def _spellings(character: str) -> str:
    """Returns a pattern for a character, plain or escaped as in JSON, a URL or HTML."""
    code, plain, slashes = ord(character), re.escape(character), rf"\\{{1,{_MAX_BACKSLASHES}}}"
    forms = [plain, f"(?:{slashes}u00|%)(?i:{code:02x})", f"&#(?:x(?i:{code:x})|{code});"]
    if character in '/"\\':
        forms.append(slashes + plain)
    return f"(?:{'|'.join(forms)})"


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        # A header may hold a scheme before its token, and an error may quote either form.
        forms = {form for value in values for form in (value, value.rpartition(" ")[2])}
        secrets = sorted((form for form in forms if len(form) >= _SHORTEST_SECRET), key=len, reverse=True)
        pattern = "|".join("".join(map(_spellings, secret)) for secret in secrets) or "(?!)"
        self._in_text, self._in_bytes = re.compile(pattern), re.compile(pattern.encode())
        self._alphabet = ("".join(secrets) + _ESCAPE_CHARACTERS).encode()
        self._longest = max(map(len, secrets), default=0) * (_MAX_BACKSLASHES + len("u0000"))

    def redact(self, value: Any) -> Any:
        """Returns a decoded JSON value without the secrets."""
        if isinstance(value, str):
            return self._in_text.sub(_PLACEHOLDER, value)
        if isinstance(value, dict):
            return {self.redact(key): self.redact(inner) for key, inner in value.items()}
        return [self.redact(inner) for inner in value] if isinstance(value, list) else value

    async def redact_stream(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Yields a stream without the secrets. It holds back only a tail that could be the start of one."""
        held = b""
        async for chunk in chunks:
            chunk = self._in_bytes.sub(_PLACEHOLDER.encode(), held + chunk)
            end = max(len(chunk.rstrip(self._alphabet)), len(chunk) - self._longest)
            chunk, held = chunk[:end], chunk[end:]
            yield chunk
        yield held
