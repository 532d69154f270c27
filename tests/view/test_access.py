"""axe-core finds nothing wrong with any view."""

import subprocess

import pytest

from tests.support.system import REPO, need

VIOLATIONS = """async () => (await axe.run()).violations.map(
    rule => `${rule.id}: ${rule.nodes.map(node => node.html.slice(0, 120)).slice(0, 3)}`)"""


@pytest.fixture(scope="module")
def axe():
    tools = REPO / "viewer_tools"
    need("npm")
    subprocess.run(["make", "-C", tools, "node_modules/.installed"], check=True, capture_output=True)
    return (tools / "node_modules/axe-core/axe.min.js").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_every_view_passes(addresses, visit, axe, scheme, width):
    viewer = visit(addresses["served"], color_scheme=scheme, viewport={"width": width, "height": 800})
    viewer.page.add_init_script(axe)
    tabs = [f"advice/a1?tab={tab}" for tab in ("assertions", "trace", "logs", "artifacts", "details")]
    tried = [
        f"attempt/latest/hasty/shop/{name}"
        for name in ("refund/a1", "status/1042/a1", "stock/a1?try=1", *tabs)
    ]
    found = {}
    for address in ("", "compare", "evals", "eval/shop/status/1042", "runs", "nowhere", *tried):
        main = viewer.go(address)
        viewer.unfold()
        main.page.wait_for_function("() => !document.querySelector('.awaited:empty')")
        found[address] = viewer.page.evaluate(VIOLATIONS)
    viewer.page.keyboard.press("?")
    found["keys"] = viewer.page.evaluate(VIOLATIONS)
    assert {address: rules for address, rules in found.items() if rules} == {}
