"""Checks that an eval leaves to a timer or an executor."""


def test_a_check_that_is_still_to_run_errors_the_attempt(suite):
    suite.evals("""
        import threading

        @define_eval(cases=[{"id": each} for each in ("timer", "executor", "cancelled", "logs", "awaited")])
        async def e(t, case):
            await t.send("hi")
            loop = asyncio.get_running_loop()

            def verify(seconds=0):
                threading.Event().wait(seconds)
                t.succeeded()

            match case["id"]:
                case "timer":
                    loop.call_later(600, verify)
                case "executor":
                    loop.run_in_executor(None, verify, 1)
                case "cancelled":
                    loop.call_later(600, verify).cancel()
                case "logs":
                    loop.call_later(600, lambda: t.log("slow"))
                case "awaited":
                    await loop.run_in_executor(None, verify)
    """).run("exp", code=3)
    errors = {name: each.error for name, each in suite.results.items() if each.outcome != "passed"}
    assert set(errors) == {"a/e/timer", "a/e/executor"}
    assert all("still running verify()" in error for error in errors.values())
