from niceeval import EvalContext, define_eval
from niceeval.expect import includes


@define_eval
async def weather(t: EvalContext) -> None:
    """It looks the weather up, and reports what it found."""
    turn = await t.send("What is the weather in Brooklyn?")
    t.succeeded()
    t.called_tool("get_weather", input={"city": "Brooklyn"})
    t.check(turn.message, includes("21"))
