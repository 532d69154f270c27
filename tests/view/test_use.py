"""Filters, links, keys, themes, narrow screens and large runs."""

import re
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

from niceeval.model import Usage
from tests.support.stored import attempt, attempts, store_run
from tests.support.system import REPO
from tests.view.writing import edit_run

# The lowest contrast between a text and what is behind it, as WCAG defines it.
CONTRAST = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (colours) => {
        for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
            .map((n) => n / 255).map((n) => (n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (at) => (at ? [...behind(at.parentElement), getComputedStyle(at).backgroundColor] : []);
    const texts = [...document.querySelectorAll("body :not(svg *, script, option)")].filter((each) =>
        [...each.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim()));
    return texts.map((each) => {
        const ratio = luminance(behind(each)) / luminance([getComputedStyle(each).color]);
        return [Math.max(ratio, 1 / ratio), each.textContent];
    }).sort((a, b) => a[0] - b[0])[0];
}"""


@pytest.fixture
def viewer(addresses, visit):
    return visit(addresses["served"])


def test_a_filter_is_kept_in_the_link(viewer):
    main = viewer.go()
    rows = main.locator(".grid [data-row]")
    main.get_by_role("button", name="errored").click()
    expect(rows).to_have_text(["shop/thrift", "shop/stock"])
    main.get_by_role("searchbox").fill("WAREHOUSE hung")
    expect(rows).to_have_text(["shop/stock"])
    viewer.reload()
    expect(rows).to_have_text(["shop/stock"])
    main.get_by_role("searchbox").fill("zebra")
    expect(main.get_by_role("status")).to_have_text("Nothing matches.")


def test_it_can_be_used_by_keyboard_alone(viewer):
    main, keys = viewer.go(), viewer.page.keyboard
    keys.type("/money")
    for key in ("Enter", "j", "k", "Enter"):
        keys.press(key)
    steps = [
        (None, "h1", "shop/refund"),
        ("]", ".tabs [aria-current]", "assertions3"),
        ("[", ".tabs [aria-current]", "conversation"),
        ("n", ".crumbs span:last-child", "attempt 2"),
        ("n", "h1", "shop/advice"),
        ("p", "h1", "shop/refund"),
        *(
            (key, "h1", name)
            for key, name in zip("2341", ["Compare", "Evals", "Runs", "Latest"], strict=True)
        ),
    ]
    for key, selector, text in steps:
        if key:
            keys.press(key)
        expect(main.locator(selector)).to_contain_text(text)
    keys.press("?")
    expect(viewer.page.get_by_role("dialog")).to_be_visible()
    keys.press("Escape")
    expect(viewer.page.get_by_role("dialog")).to_be_hidden()


def test_the_theme_follows_the_system_until_it_is_chosen(addresses, visit):
    viewer = visit(addresses["served"], color_scheme="dark")
    viewer.go()
    body = viewer.page.locator("body")
    expect(body).to_have_css("background-color", "rgb(14, 15, 19)")
    viewer.page.keyboard.press("t")
    viewer.reload()
    expect(body).to_have_css("background-color", "rgb(247, 247, 249)")


@pytest.mark.parametrize(("scheme", "width"), [("light", 340), ("dark", 760)])
def test_every_view_is_readable(addresses, visit, bookshop, scheme, width):
    viewer = visit(addresses["served"], color_scheme=scheme, viewport={"width": width, "height": 700})
    names = ["refund/a1", "stock/a1", "status/1042/a1", "advice/a1?tab=trace", "advice/a1?tab=details"]
    tried = [f"attempt/{bookshop.latest.id}/hasty/shop/{name}" for name in names]
    for address in ("", "compare", "evals", "eval/shop/refund", "runs", *tried):
        main = viewer.go(address)
        viewer.unfold()
        assert viewer.overflow() <= 0, address
        ratio, text = viewer.page.evaluate(CONTRAST)
        assert ratio >= 4.5, (address, text)
        assert main.locator(":is(.chip, .badge, .assertion, .marked):not(:has(svg))").count() == 0


def test_each_outcome_has_its_own_shape_and_a_name(tmp_path, view):
    store_run(tmp_path, "r1", attempts("PFE-S") + attempts("P" * 11 + "F", experiment="many"))
    main = view().go()
    expect(main.locator("[data-label=many] .chip")).to_have_text(["11", "1"])
    marks = main.locator("[data-label=local] .chip")
    found = marks.evaluate_all(
        "all => all.map(m => [m.ariaLabel, m.querySelector('path').getAttribute('d')])"
    )
    assert [name.split()[-1] for name, _ in found] == ["passed", "failed", "errored", "result", "skipped"]
    assert len({shape for _, shape in found}) == 5


def test_a_partial_figure_says_that_it_is_one(tmp_path, view):
    judged = {"judge_usage": Usage(input_tokens=1), "judge_cost_usd": 0.5, "judge_cost_complete": False}
    unknown = attempt("b", cost_complete=False, usage_complete=False, **judged)
    run = store_run(tmp_path, "r1", [attempt("a", tokens=100, estimated_cost_usd=2), unknown])
    edit_run(run, settings={"failed": True})
    viewer = view()
    main = viewer.go()
    viewer.unfold()
    for text in ("100from 1 of 2≥ 100 in all", "$2.00from 1 of 2≥ $2.00 in all", "≥ $0.50", "only failures"):
        expect(main).to_contain_text(text)
    expect(main.locator(".plot a.partial")).to_have_count(1)
    expect(main.locator(".trend")).to_have_attribute("points", "")


def test_a_large_run_is_drawn_in_parts_and_back_returns_to_the_same_place(tmp_path, view):
    names = [f"{'long' * 30}{n}" for n in range(300)]
    results = [attempt(name, "failed", experiment=side) for side in ("a", "b" * 90) for name in names]
    store_run(tmp_path, "r1", results)
    viewer = view(viewport={"width": 380, "height": 700})
    main = viewer.go()
    rows = main.locator(".grid [data-row]")
    expect(rows).to_have_count(50)
    expect(main.locator(".trend")).to_have_count(2)
    assert viewer.overflow() <= 0
    loaded = [unquote(url).partition("/data/")[2] for url in viewer.requests if "/data/" in url]
    assert loaded == ["index", "run/r1", "history"]

    main.get_by_role("button", name="Show more (250 left)").click()
    rows.nth(80).click()
    expect(main.locator("h1")).to_have_text(names[80])
    assert viewer.overflow() <= 0
    viewer.page.go_back()
    expect(rows.nth(80)).to_be_focused()
    expect(rows.nth(80)).to_be_in_viewport()
    viewer.page.go_forward()
    main.get_by_role("link", name="Compare with").click()
    expect(main.locator(".pairs .chosen th")).to_have_text(names[80])
    assert viewer.overflow() <= 0


def test_the_manuals_commands_and_links_work(bookshop, viewer):
    manual = (REPO / "docs/viewer.md").read_text()
    exports = re.findall(r"^niceeval (view .*--out .*?) +#", manual, re.MULTILINE)
    addresses = re.findall(r"^\| `#/(.*?)`", manual, re.MULTILINE)
    assert (len(exports), len(addresses)) == (2, 9)
    for command in exports:
        written = bookshop.run(*command.split(), code=0).stdout.removeprefix("Wrote ").strip()
        assert (bookshop.root / written).is_file()
    names = {"RUN": bookshop.latest.id, "EXPERIMENT": "hasty", "EVAL": "shop/refund", "N": "1"}
    for address in addresses:
        viewer.go(re.sub("[A-Z]+", lambda found: names[found[0]], address))
        expect(viewer.main.locator("h1")).to_be_visible()
