"""Reads a benchmark's agents, providers, claims, red lines and tags into a roster."""

from dataclasses import dataclass
from pathlib import Path

from versions import text
from versions.choices import suggest
from versions.config import benchmark_spec, matrix
from versions.config.kinds import Kinds, Subscription
from versions.config.provider_spec import ProviderKeys
from versions.errors import InputError
from versions.files.objects import Objects
from versions.freeze.options_reader import OptionsReader
from versions.model.roster import Agent, Claim, Price, Provider, RedLine, Roster, built_in


@dataclass
class RosterReader:
    objects: Objects
    folder: Path
    benchmark: benchmark_spec.Benchmark
    kinds: Kinds
    options: OptionsReader

    def roster(self, tasks: dict[str, list[str]]) -> Roster:
        """`tasks` has each task's tags."""
        benchmark = self.benchmark
        for number, line in enumerate(benchmark.red_lines, 1):
            if line.task is not None and line.task not in tasks:
                where = f"{self.folder / 'benchmark.toml'}: `red_lines[{number}].task`"
                raise InputError(f"{where}: no task `{line.task}`; {suggest(line.task, tasks)}")
        roster: Roster = {
            "attempts": benchmark.attempts,
            "retries": benchmark.retries,
            "conditions": list(benchmark.conditions) or ["default"],
            "agents": [
                each for table, agent in benchmark.agents.items() for each in self._agents(table, agent)
            ],
            "claims": [
                Claim(metric=c.metric, of=c.of, over=c.over, at_most=c.at_most, at_least=c.at_least)
                for c in benchmark.claims
            ],
            "red_lines": [_red_line(line) for line in benchmark.red_lines],
        }
        if tags := sorted({tag for own in tasks.values() for tag in own}):
            roster["tags"] = [{"name": tag, "tasks": [t for t in tasks if tag in tasks[t]]} for tag in tags]
        return roster

    def _agents(self, table: str, keys: benchmark_spec.Agent) -> list[Agent]:
        options = self.options.options(f"agents.{table}", keys)
        agents: list[Agent] = [
            {**self._agent(table, keys, cell), **options}
            for cell in matrix.cells(table, keys.model, keys.effort)
        ]
        checkout = self.options.programs.checkout_of(self.benchmark.harnesses[keys.harness])
        return [agent | {"checkout": checkout} for agent in agents] if checkout else agents

    def _agent(self, table: str, agent: benchmark_spec.Agent, cell: matrix.Cell) -> Agent:
        kind = self.benchmark.harnesses[agent.harness].kind
        where = f"{self.folder / 'benchmark.toml'}: `agents.{table}`"
        resolved = built_in(cell.name) | {
            "harness": agent.harness,
            "model": cell.model,
            "effort": cell.effort,
        }
        if cell.name != table:
            resolved["matrix"] = table
        if cell.model is None:
            if kind != "command" or agent.provider or agent.other_models:
                raise InputError(f"{where} needs a `model`")
            return resolved
        resolved["provider"] = self._provider(
            where, kind, *self._chosen_provider(where, kind, cell.model, agent.provider)
        )
        resolved["price"] = self._price(cell.model)
        if others := sorted(set(agent.other_models) - {cell.model}):
            resolved["other_models"] = [{"model": model, "price": self._price(model)} for model in others]
        return resolved

    def _price(self, model: str) -> Price | None:
        if not (given := self.benchmark.prices.get(model)):
            return None
        price = Price(
            input=given.input, output=given.output, cached=given.cached, cache_write=given.cache_write
        )
        if given.cache_write_1h is not None:
            price["cache_write_1h"] = given.cache_write_1h
        return price

    def _chosen_provider(
        self, where: str, kind: str, model: str, named: str | None
    ) -> tuple[str, ProviderKeys]:
        """Returns the provider that the agent names, or else the one that its harness or its model implies."""
        apis, spoken = self.kinds.apis, self.kinds.harnesses[kind]
        of_the_model = next(
            (name for name, api in apis.items() if model.startswith(api.model_prefixes)), None
        )
        chosen = named or spoken or of_the_model
        providers = {
            api: ProviderKeys.model_validate({"api": api}) for api in apis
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

    def _provider(self, where: str, kind: str, name: str, keys: ProviderKeys) -> Provider:
        provider: Provider = {
            "name": name,
            "api": keys.api,
            "url": keys.url,
            "key_env": keys.key_env,
            "script_blob": None,
        }
        hosted = self.kinds.apis[keys.api]
        url, key_env = hosted.url, hosted.key_env
        if subscription := self._subscription(where, kind, keys):
            url, key_env = subscription.url, subscription.token_env
            provider |= {"subscription": True, "auth": "bearer"}
        if keys.script:
            provider["script_blob"] = self.objects.put(text.read(self.folder / keys.script, 1 << 20).encode())
        elif keys.url is None:  # a key is never sent to another address unless the benchmark names it
            provider |= {"url": url, "key_env": keys.key_env or key_env}
        if keys.auth:
            provider["auth"] = keys.auth
        if keys.headers:
            provider["headers"] = _pairs(keys.headers)
        if keys.headers_env:
            provider["headers_env"] = _pairs(keys.headers_env)
        if keys.query:
            provider["query"] = _pairs(keys.query)
        return provider

    def _subscription(self, where: str, kind: str, keys: ProviderKeys) -> Subscription | None:
        """Returns the subscription that a provider uses. Its token goes only with the vendor's own harness."""
        variables = (keys.key_env, *keys.headers_env.values())
        owner = next(
            (k for k, known in self.kinds.subscriptions.items() if known.token_env in variables), None
        )
        if owner not in (None, kind):
            raise InputError(
                f"{where}: ${self.kinds.subscriptions[owner].token_env} is only for {owner}, not for {kind}"
            )
        if keys.subscription and kind not in self.kinds.subscriptions:
            raise InputError(
                f"{where}: {kind} can't use a subscription; only {' and '.join(self.kinds.subscriptions)} can",
                "give it a provider with an API key",
            )
        return self.kinds.subscriptions[kind] if keys.subscription or owner else None


def _pairs(table: dict[str, str]) -> list[list[str]]:
    """Returns a table as sorted pairs, so that no user's key is mistaken for one that names an object."""
    return sorted([name, value] for name, value in table.items())


def _red_line(line: benchmark_spec.RedLine) -> RedLine:
    if line.at_least is None:
        return {"metric": line.metric, "task": line.task, "at_most": line.at_most}
    return {"metric": line.metric, "task": line.task, "at_most": None, "at_least": line.at_least}
