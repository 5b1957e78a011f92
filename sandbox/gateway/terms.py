"""`Terms`: what the plan allows an agent to ask of its provider."""

from collections.abc import Mapping
from dataclasses import dataclass

from sandbox.gateway.budget import Budget
from sandbox.gateway.dialects.api import Api
from sandbox.gateway.meter import Pricing


@dataclass(frozen=True)
class Terms:
    api: Api
    model: str
    effort: str  # as the plan spells it, or empty
    prices: Mapping[str, Pricing]  # for its own model, and each other one that it may use
    budget: Budget
    chooses_path: bool = True  # false for a published harness, which the plan binds to one of the API's paths
