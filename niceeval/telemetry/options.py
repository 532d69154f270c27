"""The `telemetry` setting of a suite's config."""

from __future__ import annotations

from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from niceeval.model import Options

LOOPBACK = "127.0.0.1"
TRACES_PATH = "/v1/traces"


class Telemetry(Options):
    """Turns tracing on for every agent, and says where spans are received."""

    port: int | None = Field(default=None, ge=1, le=65535)
    """A fixed port that attempts share, for a service whose exporter is set up once."""
    host: str = Field(default=LOOPBACK, min_length=1)
    """The address to listen on."""
    url: str | None = None
    """The receiver's URL as the agent reaches it, if that is not `host` and `port`.

    It needs `port`, and is required when `host` is "0.0.0.0" or "::".
    """
    wait: float = Field(default=2, ge=0, le=60)
    """The most seconds that an attempt waits for late spans."""

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.url is None:
            if self.host in ("0.0.0.0", "::"):
                raise ValueError(f"an agent cannot dial {self.host}, so give the url= that it should use")
        elif urlsplit(self.url).scheme not in ("http", "https") or not urlsplit(self.url).hostname:
            raise ValueError("url must start with http:// or https:// and name a host")
        elif self.port is None:
            raise ValueError("url needs the port= that it leads to")
        return self

    def endpoint(self, port: int) -> str:
        """The URL, ending in `/v1/traces`, that agents send spans to when the receiver is on `port`."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (self.url or f"http://{host}:{port}").rstrip("/").removesuffix(TRACES_PATH) + TRACES_PATH
