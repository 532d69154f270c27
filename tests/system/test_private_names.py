"""The Python SDK uses private names of grpclib and betterproto2. Check these before moving either pin."""

import inspect
import tomllib
from importlib.metadata import version

import betterproto2
import grpclib.server
import pytest
from grpclib.config import Configuration

from niceeval_sdk._proto import pb
from tests.support.system import REPO


@pytest.mark.parametrize("project", ["pyproject.toml", "sdk_python/pyproject.toml"])
@pytest.mark.parametrize("library", ["grpclib", "betterproto2"])
def test_the_tested_version_is_pinned_exactly(project, library):
    dependencies = tomllib.loads((REPO / project).read_text())["project"]["dependencies"]
    assert f"{library}=={version(library)}" in dependencies


def parameters(function):
    return list(inspect.signature(function).parameters)


async def test_grpclib_has_the_private_names_that_we_use():
    server = grpclib.server.Server([])
    assert {"_mapping", "_codec", "_handlers", "_config", "_h2_config", "__dispatch__"} <= set(vars(server))
    assert parameters(server._protocol_factory) == parameters(server.__gc_step__) == []
    assert parameters(grpclib.server.Handler) == ["mapping", "codec", "status_details_codec", "dispatch"]
    assert server._protocol_factory().handler._tasks == {}
    assert "_stream" in grpclib.server.Stream.__init__.__code__.co_names
    assert {
        "_keepalive_time",
        "_keepalive_timeout",
        "_http2_max_pings_without_data",
        "_http2_min_sent_ping_interval_without_data",
    } <= set(parameters(Configuration))


def test_betterproto2_has_the_private_names_that_we_use():
    assert parameters(betterproto2.Message._get_field_default) == ["self", "field_name"]
    assert parameters(betterproto2.Message._is_pydantic) == ["self"]
    assert pb.SendRequest()._betterproto.default_gen["text"]() == ""
