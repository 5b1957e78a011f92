"""Reads the agents, providers, claims and red lines of benchmark.toml into a roster."""

from dataclasses import dataclass
from pathlib import Path

from versions import spec, text
from versions.choices import suggest
from versions.errors import InputError
from versions.kinds import Kinds
from versions.objects import Objects
from versions.roster import Agent, Claim, Price, Provider, RedLine, Roster, built_in


@dataclass
class RosterReader:
    objects: Objects
    folder: Path
    benchmark: spec.Benchmark
    kinds: Kinds

    def roster(self, tasks: list[str]) -> Roster:
        benchmark = self.benchmark
        for number, line in enumerate(benchmark.red_lines, 1):
            if line.task is not None and line.task not in tasks:
                where = f"{self.folder / 'benchmark.toml'}: `red_lines[{number}].task`"
                raise InputError(f"{where}: no task `{line.task}`; {suggest(line.task, tasks)}")
        return {
            "attempts": benchmark.attempts,
            "retries": benchmark.retries,
            "conditions": list(benchmark.conditions) or ["default"],
            "agents": [self._agent(name, agent) for name, agent in benchmark.agents.items()],
            "claims": [
                Claim(metric=c.metric, of=c.of, over=c.over, at_most=c.at_most, at_least=c.at_least)
                for c in benchmark.claims
            ],
            "red_lines": [
                RedLine(metric=line.metric, task=line.task, at_most=line.at_most)
                for line in benchmark.red_lines
            ],
        }

    def _agent(self, name: str, agent: spec.Agent) -> Agent:
        kind = self.benchmark.harnesses[agent.harness].kind
        where = f"{self.folder / 'benchmark.toml'}: `agents.{name}`"
        resolved = built_in(name) | {"harness": agent.harness, "model": agent.model, "effort": agent.effort}
        if agent.model is None:
            if kind != "command" or agent.provider:
                raise InputError(f"{where} needs a `model`")
            return resolved
        resolved["provider"] = self._provider(
            *self._chosen_provider(where, kind, agent.model, agent.provider)
        )
        if price := self.benchmark.prices.get(agent.model):
            resolved["price"] = Price(
                input=price.input, output=price.output, cached=price.cached, cache_write=price.cache_write
            )
        return resolved

    def _chosen_provider(
        self, where: str, kind: str, model: str, named: str | None
    ) -> tuple[str, spec.Provider]:
        """Returns the provider that the agent names, or else the one that its harness or its model implies."""
        apis, spoken = self.kinds.apis, self.kinds.harnesses[kind]
        of_the_model = next(
            (name for name, api in apis.items() if model.startswith(api.model_prefixes)), None
        )
        chosen = named or spoken or of_the_model
        providers = {
            api: spec.Provider.model_validate({"api": api}) for api in apis
        } | self.benchmark.providers
        if chosen is None:
            raise InputError(f"{where} needs a `provider` for its model; {suggest('', providers)}")
        if chosen not in providers:
            raise InputError(f"{where}: there is no provider `{chosen}`; {suggest(chosen, providers)}")
        provider = providers[chosen]
        if spoken not in (None, provider.api):
            raise InputError(
                f"{where}: {kind} speaks the {spoken} API, and `{chosen}` the {provider.api} API"
            )
        return chosen, provider

    def _provider(self, name: str, provider: spec.Provider) -> Provider:
        resolved: Provider = {
            "name": name,
            "api": provider.api,
            "url": provider.url,
            "key_env": provider.key_env,
            "script_blob": None,
        }
        if provider.script:
            script = text.read(self.folder / provider.script, 1 << 20)
            resolved["script_blob"] = self.objects.put(script.encode())
        elif provider.url is None:  # a key is never sent to another address unless the benchmark names it
            hosted = self.kinds.apis[provider.api]
            resolved |= {"url": hosted.url, "key_env": provider.key_env or hosted.key_env}
        return resolved
