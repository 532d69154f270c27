"""Signs an agent in to Amazon Bedrock or Google's Vertex AI, with the variables that their own tools read."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from niceeval.agents.converters import AgentBroke
from niceeval.agents.options import Options
from niceeval.results.secret_names import secrets_in

CLOUDS = {"bedrock": "bedrock", "amazon-bedrock": "bedrock", "vertex": "vertex", "google-vertex": "vertex"}
"""The cloud that each prefix of a model's name means."""

_REGION = ("AWS_REGION", "AWS_DEFAULT_REGION")
_BEDROCK_URL = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL")
_PROJECT = ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
_LOCATION = ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION")
_VERTEX_URL = ("GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL")
URLS = (*_BEDROCK_URL, *_VERTEX_URL)
KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"


@dataclass(frozen=True)
class Cloud:
    """What an agent needs to reach a cloud's models."""

    name: str
    url: str | None
    variables: dict[str, str] = field(repr=False)
    secrets: list[str] = field(repr=False)
    key_file: bytes = field(default=b"", repr=False)
    """The content of the file that `KEY_FILE` must name."""


def find_cloud(name: str, options: Options) -> Cloud:
    """Finds the settings of "bedrock" or "vertex". Raises AgentBroke if one is missing."""
    environ = {**os.environ, **options.env}
    return _bedrock(options, environ) if name == "bedrock" else _vertex(options, environ)


def _bedrock(options: Options, environ: Mapping[str, str]) -> Cloud:
    signing = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    if options.api_key_env or environ.get("AWS_BEARER_TOKEN_BEDROCK"):
        keys = {
            "AWS_BEARER_TOKEN_BEDROCK": _needed(environ, options.api_key_env or "AWS_BEARER_TOKEN_BEDROCK")
        }
    elif _skips(environ, "BEDROCK"):
        keys = {}
    else:
        keys = {name: environ[name] for name in signing if environ.get(name)}
        if not keys.keys() >= set(signing[:2]):
            raise AgentBroke(
                "Bedrock needs AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. "
                "For a profile or a role, `aws configure export-credentials --format env` prints those two."
            )
    url = options.base_url or _first(environ, *_BEDROCK_URL)
    variables = dict.fromkeys(_REGION, _needed(environ, *_REGION)) | {"AWS_EC2_METADATA_DISABLED": "true"}
    variables |= _skips(environ, "BEDROCK") | (dict.fromkeys(_BEDROCK_URL, url) if url else {})
    return Cloud("bedrock", url, variables | keys, list(keys.values()))


def _vertex(options: Options, environ: Mapping[str, str]) -> Cloud:
    url = options.base_url or _first(environ, *_VERTEX_URL)
    variables = {"METADATA_SERVER_DETECTION": "none"} | (dict.fromkeys(_VERTEX_URL, url) if url else {})
    names = ("GOOGLE_CLOUD_API_KEY", "GOOGLE_API_KEY")
    if options.api_key_env or (not environ.get(KEY_FILE) and _first(environ, *names)):
        key = _needed(environ, *([options.api_key_env] if options.api_key_env else names))
        return Cloud("vertex", url, variables | dict.fromkeys(names, key), [key])
    skips = _skips(environ, "VERTEX")
    secrets, key_file = ([], b"") if skips else _key_file(Path(_needed(environ, KEY_FILE)).expanduser())
    variables |= dict.fromkeys(_PROJECT, _needed(environ, *_PROJECT))
    variables |= dict.fromkeys(_LOCATION, _first(environ, *_LOCATION) or "global")
    return Cloud("vertex", url, variables | skips, secrets, key_file)


def _skips(environ: Mapping[str, str], cloud: str) -> dict[str, str]:
    """Claude Code's switch for a gateway that signs in to the cloud itself, if it is on."""
    name = f"CLAUDE_CODE_SKIP_{cloud}_AUTH"
    return {name: "1"} if environ.get(name, "").lower() in ("1", "true") else {}


def _key_file(path: Path) -> tuple[list[str], bytes]:
    """The secrets in a Google key file, and its content."""
    try:
        fields = json.loads(path.read_bytes())
        secrets = secrets_in({"file": {k: v for k, v in fields.items() if not k.endswith(("_uri", "_url"))}})
    except (OSError, ValueError, AttributeError) as error:
        raise AgentBroke(f"{KEY_FILE} names {path}, which is not a readable JSON key file: {error}") from None
    # A private key is printed line by line, or with its line ends escaped.
    secrets += [line for line in str(fields.get("private_key", "")).splitlines() if len(line) > 40]
    return secrets, json.dumps(fields).encode()


def _first(environ: Mapping[str, str], *names: str) -> str | None:
    return next((value for name in names if (value := environ.get(name, "").strip())), None)


def _needed(environ: Mapping[str, str], *names: str) -> str:
    if value := _first(environ, *names):
        return value
    raise AgentBroke(f"{names[0]} is not set, and the model's cloud needs it.")
