"""Puts an agent behind niceeval. The body of `send` is a stand-in: call your own agent there."""

import re

from niceeval_sdk import AgentContext, Turn, TurnInput, define_agent, events, serve


async def send(input: TurnInput, ctx: AgentContext) -> Turn:
    place = re.search(r"weather in (\w+)", input.text)
    if not place:
        return Turn(events=[events.message("Ask me about the weather in a city.")])

    # Report what the agent does as it happens. Evals assert on these events.
    ctx.emit(events.action_called("call-1", "get_weather", {"city": place[1]}))
    ctx.emit(events.action_result("call-1", {"celsius": 21}))

    # With a real model, add ctx.report_usage(input_tokens=..., output_tokens=...).
    return Turn(events=[events.message(f"It is 21 °C in {place[1]}.")])


if __name__ == "__main__":
    # Change the version whenever the agent's behaviour may have changed.
    serve(define_agent(name="my-agent", version="1", send=send))
