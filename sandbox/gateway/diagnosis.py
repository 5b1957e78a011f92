"""Finds out by experiment whether a provider's error is the agent's fault. See docs/providers.md.

A control is a request that should work. If the provider refuses the control too, the fault is not the agent's.
If it answers the control, and the agent's request still fails, it is.
"""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import orjson

from sandbox.gateway import dialects, meter, probes
from sandbox.gateway.errors import Error
from sandbox.gateway.records import Exchange, Finding, Probe, ProbeKind
from sandbox.gateway.request import Request
from sandbox.gateway.terms import Terms
from sandbox.gateway.upstream import Upstream

MAX_TESTS = 4  # while the agent runs, and as many again afterwards
# What follows an answered control before an error that may pass is called the agent's. Neither an outage that
# ends nor a limit that lets every other request through gives this pattern, and chance does 1 time in 128 at most.
_ROUNDS = ("repeat", "repeat", "control", "control", "repeat", "control")

type _Key = tuple[str, tuple[int, str]]  # a model, and an error's signature


@dataclass
class _Case:
    """The exchanges that met one error, with the latest of their requests."""

    error: Error
    request: Request
    exchanges: list[Exchange]
    probes: list[Probe] = field(default_factory=list)


def presumed_fault(error: Error) -> str:
    """Returns the fault that an error has until it is tested."""
    return meter.REJECTED if error.says_invalid else meter.PROVIDER


class Diagnosis:
    """Tests one attempt's errors: a refusal at once, and one that may pass only if it would excuse the agent."""

    def __init__(self, upstream: Upstream, terms: Terms, report: Callable[[Finding], None]) -> None:
        self._upstream, self._terms, self._report = upstream, terms, report
        self.task: asyncio.Task[None] | None = None  # which tests refusals while the agent runs
        self._untested: dict[_Key, _Case] = {}  # the latest comes last
        self._crowded_out: list[Exchange] = []  # of the cases that there was no room to keep
        self._agents_own: set[_Key] = set()
        # The smallest answered request and its size, by its model and whether it named the plan's effort.
        self._answered: dict[tuple[str, bool], tuple[int, Request]] = {}
        self._tests_left = MAX_TESTS
        self._is_fatal = False

    def note_answer(self, request: Request) -> None:
        effort = self._effort(request)
        key = request.model, bool(effort) and request.effort in ("", effort.lower())
        size = len(orjson.dumps(request.body))
        if key not in self._answered or size < self._answered[key][0]:
            self._answered[key] = size, request

    def note_error(self, exchange: Exchange, request: Request, error: Error) -> None:
        key = request.model, error.signature
        if key in self._agents_own and error.says_invalid:
            return
        earlier = self._untested.pop(key).exchanges if key in self._untested else []
        earlier.append(exchange)
        self._untested[key] = _Case(error, request, earlier)
        if len(self._untested) > MAX_TESTS:
            self._crowded_out += self._untested.pop(next(iter(self._untested))).exchanges
        if not error.may_pass and (not self.task or self.task.done()):
            self.task = asyncio.create_task(self._test_refusals())

    async def _test_refusals(self) -> None:
        while self._tests_left and not self._is_fatal:
            key = next((key for key, case in self._untested.items() if not case.error.may_pass), None)
            if key is None:
                return
            self._tests_left -= 1
            case = self._untested.pop(key)
            fault = await self._test(case)
            if fault == meter.PROVIDER and case.probes[-1]["may_pass"]:
                # An outage got in the way. It is left for the end, unless the error comes again.
                self._untested.setdefault(
                    key, _Case(case.error, case.request, [])
                ).exchanges += case.exchanges
                return

    async def conclude(self, is_excused: Callable[[], bool]) -> None:
        """Tests the errors that the score depends on, once the agent has stopped.

        `is_excused` says whether the attempt would go unscored, with the faults as they stand.
        """
        if self.task:
            await self.task
        faults = []
        for case in reversed(self._untested.values()):
            if not self._is_fatal and (not case.error.may_pass or is_excused()):
                faults.append(await self._test(case))
        # Otherwise an agent could go unscored by provoking more kinds of error than are tested.
        if self._crowded_out and len(faults) >= MAX_TESTS and set(faults) == {meter.REJECTED}:
            self._settle(self._crowded_out, meter.REJECTED, [])

    async def _test(self, case: _Case) -> str:
        fault = await self._experiment(case)
        if fault == meter.REJECTED:
            self._agents_own.add((case.request.model, case.error.signature))
        self._is_fatal |= fault in meter.FATAL
        self._settle(case.exchanges, fault, case.probes)
        return fault

    def _settle(self, exchanges: list[Exchange], fault: str, sent: list[Probe]) -> None:
        for exchange in exchanges:
            exchange["fault"] = fault
        exchanges[-1]["probes"] = [*exchanges[-1].get("probes", ()), *sent]
        self._report({"settles": [each["number"] for each in exchanges], "fault": fault, "probes": sent})

    async def _experiment(self, case: _Case) -> str:
        """Returns the fault of a case."""
        refusals = []
        for kind, control in self._controls(case):
            if not (error := await self._send(case, kind, control)):
                return await self._fault_beside(case, kind, control)
            refusals.append(error)
        fault = await self._fault_of_refusals(case, refusals)
        if fault != meter.EFFORT and not refusals[0].may_pass:  # one path can have an outage of its own
            for control in self._other_paths(case):
                if not await self._send(case, "minimal", control):
                    return await self._fault_beside(case, "minimal", control)
        return fault

    def _answered_before(self, request: Request) -> Request | None:
        """Returns a request that the same model has answered, with the plan's effort if this one has an effort."""
        found = self._answered.get((request.model, True))
        if not found and not self._effort(request):
            found = self._answered.get((request.model, False))
        return found[1] if found else None

    def _controls(self, case: _Case) -> Iterator[tuple[ProbeKind, Request]]:
        """Yields requests that should work, each once the last has failed. Later ones allow for a server's own rules."""
        request, effort = case.request, self._effort(case.request)
        capped = probes.minimal(request, effort, request.dialect)
        yield "minimal", capped
        uncapped = probes.minimal(request, effort, request.dialect, capped=False)
        if case.probes[-1]["status"] in (400, 422) and uncapped != capped:
            yield "minimal", uncapped
        if earlier := self._answered_before(request):
            yield "answered_before", earlier

    def _other_paths(self, case: _Case) -> Iterator[Request]:
        """Yields minimal requests for the API's other paths, if the agent may have chosen one that isn't served."""
        request = case.request
        # An error that names a parameter shows that the path is served.
        if self._terms.chooses_path and not case.error.param and not self._answered_before(request):
            for name, dialect in dialects.DIALECTS.items():
                if self._terms.api == dialect.API and name != request.dialect:
                    yield probes.minimal(request, self._effort(request), name)

    def _effort(self, request: Request) -> str:
        """Returns the plan's effort, unless the harness conveys it in some other way or not at all."""
        is_sent = request.effort or (request.dialect == "gemini" and self._terms.effort.isdecimal())
        return self._terms.effort if is_sent and request.model == self._terms.model else ""

    async def _fault_beside(self, case: _Case, kind: ProbeKind, control: Request) -> str:
        """Returns the fault once a control is answered. It is the agent's if its request keeps failing beside it."""
        if case.error.says_invalid:
            return meter.REJECTED
        repeat = probes.shrunk(case.request) if case.error.is_shortage else case.request
        for step in _ROUNDS if case.error.may_pass or case.error.is_shortage else ("repeat", "control"):
            if step == "control":
                if await self._send(case, kind, control):
                    return meter.PROVIDER
            elif not (error := await self._send(case, "repeat", repeat)) or error.status != case.error.status:
                return meter.PROVIDER
        return meter.REJECTED

    async def _fault_of_refusals(self, case: _Case, refusals: list[Error]) -> str:
        """Returns the fault when no control was answered: a fatal one, or PROVIDER if waiting may help."""
        has_answered = self._answered_before(case.request) is not None
        error = refusals[-1] if has_answered else refusals[0]
        if error.allowance == "daily":
            return meter.DAILY_CAP
        if error.allowance or error.status == 402:
            return meter.CREDIT
        if error.status == 401:
            return meter.KEY
        if not has_answered:  # a refusal unlike the agent's may be of the probe's shape alone
            alike = [each for each in refusals if each.signature == case.error.signature]
            if not alike:
                return meter.PROVIDER
            error = alike[0]
        if error.may_pass or error.sender == "page":
            return meter.PROVIDER
        if not error.says_invalid and (has_answered or error.sender != "api"):
            return meter.PROVIDER  # as from a router that has lost its way for a while
        if error.status == 404:
            return meter.MODEL
        if self._effort(case.request):
            effortless = probes.minimal(case.request, "", case.request.dialect)
            if not await self._send(case, "without_effort", effortless):
                return meter.EFFORT
        return meter.ACCESS

    async def _send(self, case: _Case, kind: ProbeKind, request: Request) -> Error | None:
        error, reply = await probes.send(self._upstream, request)
        tokens, pricing = reply.tokens, self._terms.prices[request.model]
        case.probes.append(
            {
                "kind": kind,
                "status": error.status if error else 200,
                "error": self._upstream.secrets.redact(error.words) if error else None,
                "may_pass": bool(error and error.may_pass),
                "tokens": tokens.counts() if tokens else None,
                "cost_usd": pricing.cost(tokens, reply.cost_usd) if tokens else None,
            }
        )
        return error
