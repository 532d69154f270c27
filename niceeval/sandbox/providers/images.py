"""Getting a Docker image: found, pulled or built. These functions block."""

import hashlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from docker import APIClient
from docker.errors import DockerException, ImageNotFound
from docker.utils.build import exclude_paths

from niceeval.sandbox.errors import SandboxError

Progress = Callable[[str], None]

# Attempts that start together wait for one pull or build.
_fetching: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def context_files(dockerfile: Path) -> list[Path]:
    """The files in a Dockerfile's folder that its .dockerignore lets through."""
    folder = dockerfile.parent
    rules = folder / ".dockerignore"
    lines = map(str.strip, rules.read_text().splitlines()) if rules.exists() else ()
    ignored = [line for line in lines if line and not line.startswith("#")]
    names = exclude_paths(str(folder), ignored, dockerfile.name) if dockerfile.exists() else ()
    return [path for path in sorted(folder / name for name in names) if path.is_file()]


def ensure_built(api: APIClient, dockerfile: Path, progress: Progress) -> str:
    """Builds an image unless it exists. Its tag is a hash of the context, so an unchanged one is not sent."""
    if not dockerfile.is_file():
        raise SandboxError(f"docker(dockerfile=) names {dockerfile}, which is not a file.")
    digest = hashlib.sha256(os.fsencode(dockerfile.name))
    for path in context_files(dockerfile):
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        digest.update(repr((str(path.relative_to(dockerfile.parent)), path.stat().st_mode, content)).encode())
    tag = f"niceeval-build:{digest.hexdigest()[:16]}"
    with _fetching[tag]:
        if not _has(api, tag):
            _build(api, dockerfile, tag, progress)
    return tag


def ensure_pulled(api: APIClient, image: str, progress: Progress) -> str:
    """Pulls an image unless the engine has it, and returns its name."""
    try:
        with _fetching[image]:
            if not _has(api, image):
                _pull(api, image, progress)
    except DockerException as error:
        raise SandboxError(
            f"cannot get the image {image!r} ({error_text(error)}). Check its name, and try `docker pull`."
        ) from None
    return image


def error_text(error: Exception) -> str:
    return str(getattr(error, "explanation", None) or error)


def _has(api: APIClient, image: str) -> bool:
    try:
        api.inspect_image(image)  # type: ignore[no-untyped-call]
    except ImageNotFound:
        return False
    return True


def _build(api: APIClient, dockerfile: Path, tag: str, progress: Progress) -> None:
    progress(f"building {dockerfile}")
    log = ""
    for entry in api.build(
        str(dockerfile.parent), dockerfile=dockerfile.name, tag=tag, rm=True, forcerm=True, decode=True
    ):
        text = entry.get("stream", "")
        log = (log + text)[-1500:]
        if text.startswith("Step "):
            progress(f"building {dockerfile.name}: {text.strip()}")
        if "error" in entry:
            raise SandboxError(f"cannot build {dockerfile}: {entry['error']}\n{log.strip()}")


def _pull(api: APIClient, image: str, progress: Progress) -> None:
    progress(f"pulling {image}")
    layers: dict[str, int] = {}
    told = time.monotonic()
    for entry in api.pull(image, stream=True, decode=True):
        if "error" in entry:
            raise DockerException(entry["error"])
        if entry.get("status") == "Downloading":
            layers[entry["id"]] = entry["progressDetail"].get("current", 0)
            if time.monotonic() - told > 3:
                told = time.monotonic()
                progress(f"pulling {image}: {sum(layers.values()) / 1e6:.0f} MB so far")
