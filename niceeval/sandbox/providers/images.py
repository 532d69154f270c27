"""Getting a Docker image: found, pulled or built. These functions block."""

import hashlib
import os
import re
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from docker import APIClient
from docker.errors import DockerException, ImageNotFound
from docker.utils.build import exclude_paths

from niceeval.model.file_digests import file_digest
from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.providers.container_options import Build
from niceeval.sandbox.providers.docker_cli import Program
from niceeval.sandbox.providers.fetch import Fetch

_BUILDKIT_STEP = re.compile(r"#\d+ (\[[^]]*\d+/\d+\] .*)")
_NO_BUILDKIT = re.compile("buildx component is missing|buildkit not supported|unknown flag: --progress")

# Attempts that start together wait for one pull or build.
_fetching: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def context_files(build: Build) -> list[Path]:
    """A build's Dockerfile, and the files of its context that .dockerignore lets through."""
    if not build.context.is_dir():
        return []
    rules = build.context / ".dockerignore"
    lines = map(str.strip, rules.read_text(encoding="utf-8-sig").splitlines()) if rules.exists() else ()
    ignored = [line for line in lines if line and not line.startswith("#")]
    own_rules = Path(f"{build.dockerfile}.dockerignore")
    # BuildKit reads that file in place of the other, so anything may count.
    names = exclude_paths(str(build.context), [*([] if own_rules.exists() else ignored), "**/.niceeval"])
    paths = {build.dockerfile, own_rules, *(build.context / name for name in names)}
    return [path for path in sorted(paths) if path.is_file()]


def build_tag(build: Build) -> str:
    """A tag that is a hash of all that the image is built from."""
    if not build.dockerfile.is_file():
        raise SandboxError(f"cannot build {build.dockerfile}: there is no such file.")
    name = os.path.relpath(build.dockerfile, build.context)
    return tag_for((name, build.args, build.target, describe_files(build)))


def describe_files(build: Build) -> list[tuple[str, int, str]]:
    files = context_files(build)
    return [(os.path.relpath(path, build.context), path.stat().st_mode, file_digest(path)) for path in files]


def tag_for(recipe: object) -> str:
    return f"niceeval-build:{hashlib.sha256(ascii(recipe).encode()).hexdigest()[:16]}"


def ensure_built(api: APIClient, build: Build, fetch: Fetch) -> str:
    """Builds an image unless it exists, and returns its tag."""
    return ensure_made(api, tag := build_tag(build), lambda: _build(api, build, tag, fetch))


def ensure_made(api: APIClient, tag: str, make: Callable[[], object]) -> str:
    """Calls `make` unless the engine has the image, and returns the tag."""
    with _fetching[tag]:
        if not has_image(api, tag):
            make()
    return tag


def ensure_pulled(api: APIClient, image: str, fetch: Fetch) -> str:
    """Pulls an image unless the engine has it, and returns its name."""
    try:
        with _fetching[image]:
            if not has_image(api, image):
                _pull(api, image, fetch)
    except DockerException as error:
        raise SandboxError(
            f"cannot get the image {image!r} ({error_text(error)}). Check its name, and try `docker pull`."
        ) from None
    return image


def error_text(error: Exception) -> str:
    return str(getattr(error, "explanation", None) or error)


def has_image(api: APIClient, image: str) -> bool:
    try:
        api.inspect_image(image)  # type: ignore[no-untyped-call]
    except ImageNotFound:
        return False
    return True


def _build(api: APIClient, build: Build, tag: str, fetch: Fetch) -> None:
    fetch.tell(f"building {build.dockerfile}")
    if not _build_with_buildkit(build, tag, fetch) or not has_image(api, tag):
        _build_classic(api, build, tag, fetch)


def _build_with_buildkit(build: Build, tag: str, fetch: Fetch) -> bool:
    """Returns False if there is no BuildKit to use. Only Docker's own program can talk to it."""
    program = shutil.which("docker")
    if not program or os.environ.get("DOCKER_BUILDKIT", "").lower() in ("0", "false"):
        return False
    argv = [program, "build", "--progress=plain", f"--tag={tag}", f"--file={build.dockerfile}"]
    argv += [f"--target={build.target}"] if build.target else []
    argv += [f"--build-arg={name}={value}" for name, value in build.args]
    steps: set[str] = set()

    def tell(line: str) -> None:
        if (step := _BUILDKIT_STEP.fullmatch(line)) and step[1] not in steps:
            steps.add(step[1])
            fetch.tell(f"building {build.dockerfile.name}: {step[1]}")

    failure = fetch.run(Program(["env", "DOCKER_BUILDKIT=1", *argv, str(build.context)], {}), tell)
    if failure is not None and (steps or not _NO_BUILDKIT.search(failure)):
        raise SandboxError(f"cannot build {build.dockerfile}:\n{failure}")
    return failure is None


def _build_classic(api: APIClient, build: Build, tag: str, fetch: Fetch) -> None:
    log, file = "", build.dockerfile
    entries = api.build(
        str(build.context),
        dockerfile=str(file),
        tag=tag,
        buildargs=dict(build.args),
        target=build.target,
        rm=True,
        forcerm=True,
        decode=True,
    )
    for entry in entries:
        text = entry.get("stream", "")
        log = (log + text)[-1500:]
        if text.startswith("Step "):
            fetch.tell(f"building {file.name}: {text.strip()}")
        if "error" in entry:
            advice = "\nInstall Docker's buildx plugin." if "requires BuildKit" in entry["error"] else ""
            raise SandboxError(f"cannot build {file}: {entry['error']}\n{log.strip()}{advice}")


def _pull(api: APIClient, image: str, fetch: Fetch) -> None:
    fetch.tell(f"pulling {image}")
    layers: dict[str, int] = {}
    told = time.monotonic()
    for entry in api.pull(image, stream=True, decode=True):
        if "error" in entry:
            raise DockerException(entry["error"])
        if entry.get("status") == "Downloading":
            layers[entry["id"]] = entry["progressDetail"].get("current", 0)
            if time.monotonic() - told > 3:
                told = time.monotonic()
                fetch.tell(f"pulling {image}: {sum(layers.values()) / 1e6:.0f} MB so far")
