from typing import Any

from shop import fresh_shop, state_after, state_of

from niceeval import EvalContext, User, define_eval, load_cases
from niceeval.expect import equals


async def check_database(t: EvalContext, actions: list[dict[str, Any]]) -> None:
    """Compares the whole database with the right one. It is recorded, so `rescore` can replay it."""
    state = await t.record("the database", lambda: state_of(t.fixture["database"]))
    t.check(state, equals(state_after(actions))).label("the database's end state")


@define_eval(cases=load_cases("tasks.yaml"), fixture=fresh_shop)
async def task(t: EvalContext, case: dict[str, Any]) -> None:
    """A customer talks to the agent, and the database ends as it should."""
    talk = await t.simulate(User(goal=case["goal"], persona=case["persona"]), max_turns=12)
    # Where nothing should change, an agent that does nothing would pass on the database alone.
    talk.called_tool("get_order")
    await check_database(t, case["actions"])


@define_eval(fixture=fresh_shop)
async def picks_up(t: EvalContext) -> None:
    """In the middle of a conversation, the agent does not ask again for what it was told."""
    session = t.new_session(
        history=[
            {"role": "user", "content": "Hello, this is a@example.com, about order 1001."},
            {"role": "assistant", "content": "Hello. What do you need?"},
        ]
    )
    talk = await session.simulate(User(goal="You want to cancel that order. Your email is a@example.com."))
    talk.turns[0].parked()
    await check_database(t, [{"tool": "cancel_order", "input": {"order": 1001}}])
