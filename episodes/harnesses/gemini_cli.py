"""Gemini CLI."""

import json
from collections.abc import Iterator

from episodes.harnesses import guard
from episodes.harnesses.interface import Launch, Observation, Package, Setting
from sandbox.gateway.dialects import gemini
from sandbox.gateway.dialects.shapes import string, table
from versions.objects import Json

PACKAGE = Package("npm", "@google/gemini-cli", "gemini", "node_modules/@google/gemini-cli/bundle/gemini.js")

API = gemini.API


def launch(setting: Setting) -> Launch:
    # Its side requests and sub-agents name other models, which the gateway would refuse.
    overrides: list[Json] = [{"match": {"model": "base"}, "modelConfig": {"model": setting.model}}]
    if setting.effort:
        thinking = {"generateContentConfig": {"thinkingConfig": {"thinkingLevel": setting.effort.upper()}}}
        overrides.append({"match": {"model": setting.model}, "modelConfig": thinking})
    settings: Json = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "tools": {"exclude": ["google_web_search", "web_fetch"]},
        "modelConfigs": {"customOverrides": overrides},
    }
    if setting.restricted:
        settings |= guard.hooks("BeforeTool")
    argv = [
        *setting.program,
        "--output-format",
        "stream-json",
        "--yolo",
        "--skip-trust",
        "--model",
        setting.model,
    ]
    return Launch(
        [*argv, f"--prompt={setting.prompt}"],
        setting.variables,
        {".gemini/settings.json": json.dumps(settings)},
    )


def observe(event: Json) -> Iterator[Observation]:
    if event.get("type") == "error" or (event.get("type") == "result" and event.get("status") != "success"):
        yield Observation("notice", string(table(event.get("error") or event).get("message")), failed=True)
