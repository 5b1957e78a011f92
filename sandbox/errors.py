"""The errors raised when a jail or a machine can't be started."""

RUN_DOCTOR = "runner doctor"


class SandboxError(Exception):
    """This host can't provide the jail. There is no falling back to running without one."""

    exit_code = 3

    def __init__(self, message: str, fix: str | None = RUN_DOCTOR) -> None:
        super().__init__(message, fix)  # both in args, so that a worker can pickle it
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return self.message


class BrokenMachine(SandboxError):
    """A command can't start on a machine. If an agent has worked there, it may have broken the machine."""
