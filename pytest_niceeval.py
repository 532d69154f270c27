"""The part of niceeval's pytest plugin that every test run loads. It imports the rest only when asked.

It lies outside the package, since importing that sets gRPC's variables.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from niceeval.pytest_plugin import Plugin


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("niceeval")
    group.addoption("--niceeval", action="store_true", help="Collect the suite's evals as tests.")
    group.addoption(
        "--niceeval-experiment",
        action="append",
        default=[],
        metavar="NAMES",
        help="The experiments to run, with commas between them. All by default.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "niceeval(*experiments, **options): an eval. A test with this mark takes the fixture `t`."
    )
    if config.getoption("niceeval") or config.getoption("niceeval_experiment"):
        _plugin(config)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> Generator[None, Any, None]:
    outcome = yield
    # After all other parameters, so that the experiment ends the test's name.
    if mark := metafunc.definition.get_closest_marker("niceeval"):
        try:
            _plugin(metafunc.config).parametrize(metafunc, mark)
        except pytest.fail.Exception as refusal:
            outcome.force_exception(refusal)


@pytest.fixture
def t(request: pytest.FixtureRequest) -> Any:
    """The `EvalContext` of an async test that is marked `niceeval`."""
    if not request.node.get_closest_marker("niceeval"):
        pytest.fail("The fixture `t` is niceeval's. Put @pytest.mark.niceeval on the test.", pytrace=False)
    return _plugin(request.config).context_for(request.node)


def _plugin(config: pytest.Config) -> Plugin:
    from niceeval.pytest_plugin import Plugin

    if not config.pluginmanager.has_plugin("niceeval-run"):
        config.pluginmanager.register(Plugin(config), "niceeval-run")
    plugin = config.pluginmanager.get_plugin("niceeval-run")
    assert isinstance(plugin, Plugin)
    return plugin
