from tests.support import pages


def test_the_documented_examples_and_a_spreadsheets_file(suite):
    sheet = "\ufeffOrders;\r\n;\r\nID;Question\r\n../x;Café?\r\n;\r\n東京;Thé?\r\n大阪;Eau?\r\n"
    suite.write(pages.files("datasets.md") | {"evals/sheet.csv": sheet}).evals("""
        @define_eval(cases=load_cases("sheet.csv"))
        async def asks(t, case):
            await t.send(case["question"])
    """)
    suite.run("exp", code=1)  # The agent only echoes.

    run, results = suite.latest, suite.results
    assert {name: result.outcome for name, result in results.items() if not name.startswith("a/")} == {
        "hard/task/easy": "passed",
        "hard/task/hard": "passed",
        "orders/status/late": "failed",
        "orders/status/gone": "failed",
        "typed/brief/late": "passed",
        "typed/brief/gone": "passed",
    }
    asked = [run.evidence(results[f"a/asks/{name}"]).turns[0].text for name in ("../x", "東京", "大阪")]
    assert asked == ["Café?", "Thé?", "Eau?"]
    assert len(list(run.folder.glob("local/a/asks/**/events.json"))) == 3


def test_a_bad_file_stops_the_run_with_its_line(suite):
    suite.write(pages.files("datasets.md") | {"evals/orders.csv": "id,question\n1,Hello, you\n"})
    ran = suite.run("exp", code=2)
    assert 'orders.csv, line 2: column 3 holds " you"' in ran.stderr
    assert "Traceback" not in ran.output
