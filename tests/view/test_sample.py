"""A run that `--until-decided` stopped, in the browser."""

from playwright.sync_api import expect

from tests.runner.test_until_decided import decide, make


def test_a_sample_is_marked_and_its_margin_does_not_carry_over(view, tmp_path):
    _, run = decide(make(tmp_path), "--margin", 0.3, code=0)
    viewer = view()
    main = viewer.go()
    expect(main).to_contain_text(run.summary.decision.text)
    expect(main).to_contain_text("a sample of")
    main = viewer.go("compare")
    expect(main.get_by_label("Verdict")).to_contain_text("the sample is too small")
    expect(main.get_by_label("Verdict")).to_contain_text("anytime-valid")
