"""Gives an agent a gateway's URL and token, wherever the real ones would have gone."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

from niceeval.agents.converters import AgentBroke
from niceeval.agents.credentials import Credentials
from niceeval.llm.credentials import PROVIDERS
from niceeval_sdk import AgentContext

T = TypeVar("T")


@dataclass(frozen=True)
class StandIns:
    """The credentials of a gateway, and the real ones that they stand for."""

    credentials: Credentials
    real_key: str
    real_url: str

    def put_in(self, value: T) -> T:
        """Settings of the user's, with the token for the key and the gateway's URL for the API's."""
        changed: Any = value
        if isinstance(value, str):
            # A short key is a placeholder, such as "none", that other text may hold by chance.
            if len(self.real_key) >= 8 or value == self.real_key:
                changed = value.replace(self.real_key, self.credentials.key)
            changed = changed.replace(self.real_url, self.credentials.url)
        elif isinstance(value, dict):
            changed = {name: self.put_in(item) for name, item in value.items()}
        elif type(value) in (list, tuple):
            changed = type(changed)(map(self.put_in, changed))
        result: T = changed
        return result


async def open_gateway(ctx: AgentContext, real: Credentials, subscriptions: bool) -> StandIns:
    """Asks the runner for a gateway to the API that `real` signs in to.

    `subscriptions` says whether the agent sends any token as a subscription's, without checking it.
    """
    if real.kind == "subscription" and not subscriptions:
        raise AgentBroke(
            "this agent's subscription cannot go through the model gateway. Use an API key, or network=True."
        )
    url = real.url or (real.vendor in PROVIDERS and PROVIDERS[real.vendor].url)
    if not url:
        raise AgentBroke(f'network="model" needs to know where {real.vendor} is. Give the agent a base_url.')
    gateway = await ctx.gateway(url, real.key)
    return StandIns(replace(real, key=gateway.token, url=gateway.url), real.key, url)
