"""A history, a simulated user and its spend, as the page draws them."""

from playwright.sync_api import expect

from niceeval.model import Evidence, TurnRecord, Usage
from niceeval.model.events import Message
from niceeval.model.history import HistoryCall, HistoryMessage
from niceeval.model.simulations import Simulation
from tests.support.stored import attempt, store_run
from tests.view.writing import store_evidence

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_history_the_user_and_the_ending_surround_the_turns(tmp_path, view):
    result = attempt("a", user_model="small", user_usage=Usage(input_tokens=9), user_cost_usd=0.25)
    lookup = HistoryCall(name="lookup", input={"order": 7}, output="shipped")
    history = [HistoryMessage(role="assistant", text=MARKUP, tool_calls=[lookup])]
    user = {"session": "s1", "model": "small", "goal": f"Cancel {MARKUP}", "persona": "Terse"}
    evidence = Evidence(
        events=[Message(role="user", text="Hi", session="s1", turn=1)],
        turns=[TurnRecord(turn=1, session="s1", text="Hi", status="completed", history=history)],
        simulations=[Simulation(**user, turns=[1], ending="gave_up", reason="Too late"), Simulation(**user)],
    )
    store_evidence(store_run(tmp_path, "r1", [result]), result, evidence)
    viewer = view()
    main = viewer.go()
    viewer.unfold()
    expect(main).to_contain_text("Simulated users' cost in all$0.25")

    viewer.go("attempt/r1/local/a/a1")
    viewer.unfold()
    expect(main.locator(".conversation > article")).to_contain_text(
        [
            f"not its workSeeded agent{MARKUP}lookup",
            f"Simulated usersmallGoalCancel {MARKUP}PersonaTerse",
            "UserHi",
            "the user gave up: Too late",
            "Simulated user",
            "it was cut short",
        ]
    )
    viewer.tab("details")
    expect(main.locator(".panel", has_text="Simulated user's usage")).to_contain_text("$0.25")
