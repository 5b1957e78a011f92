"""The exceptions that a user can act on. Each has an exit code, a message and an optional `fix:` line."""


class Problem(Exception):
    exit_code = 2

    def __init__(self, message: str, fix: str | None = None) -> None:
        super().__init__(message, fix)  # both in args, so that a worker can pickle it
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return self.message


class InputError(Problem):
    """A wrong call or wrong input."""


class NotFound(InputError):
    """An id or name that matches nothing."""


class HostError(Problem):
    """The host, a registry or a provider failed."""

    exit_code = 3


class Damaged(HostError):
    """The store's bytes are not what was written."""

    def __init__(self, message: str, fix: str | None = "runner verify") -> None:
        super().__init__(message, fix)


class Missing(Damaged):
    def __init__(self, name: str) -> None:
        super().__init__(f"object {name} is missing from the store")
        self.name = name
        self.args = (name,)  # so that a worker can pickle it
