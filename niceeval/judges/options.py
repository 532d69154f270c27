"""The settings of a judge model, and the key that goes with its URL."""

from __future__ import annotations

import os
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from niceeval.model import Options

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_KEY = "OPENAI_API_KEY"


class JudgeError(Exception):
    """Why a model gave no usable answer."""


class Judge(Options):
    """The model that scores `t.judge` assertions.

    It must be behind an OpenAI-compatible Chat Completions endpoint, and be able to call tools.
    """

    model: str = Field(min_length=1)
    """The model's name at the endpoint."""
    base_url: str | None = None
    """The endpoint's URL. By default `OPENAI_BASE_URL`, or else OpenAI's."""
    api_key_env: str | None = None
    """The name of the environment variable that holds the key for `base_url`.

    By default `OPENAI_API_KEY` is sent to the default URL, and no key is sent to any other.
    """
    timeout: float = Field(default=120, gt=0)
    """Seconds for each request."""
    retries: int = Field(default=3, ge=0, le=10)
    """How many more times a request is sent after a temporary failure, from 0 to 10."""
    max_concurrency: int = Field(default=8, ge=1)
    """The most requests to this judge at one time."""

    model_config = Options.model_config | {"hide_input_in_errors": True}

    @field_validator("base_url")
    @classmethod
    def _is_url(cls, url: str | None) -> str | None:
        if url is not None and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
            raise ValueError("it must start with http:// or https:// and name a host")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _is_name(cls, name: str | None) -> str | None:
        if name is not None and not name.isidentifier():
            raise ValueError("it takes the name of an environment variable, not the key itself")
        return name


def credentials(judge: Judge) -> tuple[str, str | None]:
    """The URL, and the key that was set for that URL, if it needs one."""
    usual = (os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
    url = (judge.base_url or usual).rstrip("/")
    if judge.base_url is None and judge.api_key_env not in (None, OPENAI_KEY):
        raise JudgeError(
            f"The judge's key is in {judge.api_key_env}, but nothing says where it may be sent. "
            "Add base_url= to the Judge."
        )
    name = judge.api_key_env or (OPENAI_KEY if url == usual else None)
    if name is None:
        return url, None
    key = os.environ.get(name, "").strip()
    if not key and judge.base_url and not judge.api_key_env and url != OPENAI_URL:
        return url, None
    if not key:
        raise JudgeError(f"The judge has no key. Set {name} in the environment or in .env.")
    if not (key.isascii() and key.isprintable()):
        raise JudgeError(f"{name} holds characters that no key has. Set it again.")
    return url, key
