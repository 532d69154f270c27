"""The files of a first adapter in each language. The SDKs are on no registry, so each gets a copy."""

import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from niceeval.cli.starter import CARRIED

Files = dict[str, bytes]

FOLDER = "adapter"
SDK_FOLDER = f"{FOLDER}/niceeval-sdk"


@dataclass(frozen=True)
class Language:
    name: str
    source: str
    """The file that the user goes on to edit."""
    launch: str
    """The experiment's `agent=`."""
    manifest: str = ""
    """Where the adapter's own folder names its dependencies."""
    sdk: Callable[[], Files] = dict
    install: tuple[str, ...] = ()

    def files(self) -> Files:
        return template(self.name) | self.sdk()

    def experiment(self) -> bytes:
        return (
            "from niceeval import define_experiment, launch\n\n"
            "experiment = define_experiment(\n"
            f"    agent={self.launch},\n"
            '    # model="...", flags={...} and runs=3 go here. The adapter reads the first two from ctx.\n'
            ")\n"
        ).encode()


def template(name: str) -> Files:
    folder = Path(__file__).parent / "templates" / name
    return _read(folder, folder.rglob("*"))


def _read(folder: Path, paths: Iterable[Path], prefix: str = "") -> Files:
    wanted = (path for path in sorted(paths) if path.is_file() and path.suffix != ".pyc")
    return {prefix + path.relative_to(folder).as_posix(): path.read_bytes() for path in wanted}


def _node_sdk() -> Files:
    """Returns the TypeScript SDK's sources, which tsx runs with no build."""
    folder = CARRIED / "sdk_node"
    package = json.loads((folder / "package.json").read_bytes())
    kept = {key: package[key] for key in ("name", "version", "private", "type", "engines", "dependencies")}
    kept["exports"] = {
        name: re.sub(r"^\./dist/(.+)\.js$", r"./src/\1.ts", path) for name, path in package["exports"].items()
    }
    files = _read(folder, [*folder.glob("src/**/*.ts"), folder / "README.md"], f"{SDK_FOLDER}/")
    return files | {f"{SDK_FOLDER}/package.json": f"{json.dumps(kept, indent=2)}\n".encode()}


def _go_sdk() -> Files:
    """Returns the Go SDK's sources, and a module with its versions and checksums, ready to build."""
    folder = CARRIED / "sdk_go"
    sources = (
        path
        for pattern in ("*.go", "internal/**/*.go", "go.*", "README.md")
        for path in folder.glob(pattern)
        if not path.name.endswith("_test.go")
    )
    theirs = (folder / "go.mod").read_text()
    needed = sorted(re.findall(r"^\t(\S+ v\S+)", theirs, re.M))
    module = [
        "module adapter\n",
        *re.findall(r"^go \S+\n", theirs, re.M),
        "require niceeval.invalid/sdk v0.0.0\n",
        "require (\n" + "".join(f"\t{each} // indirect\n" for each in needed) + ")\n",
        "replace niceeval.invalid/sdk => ./niceeval-sdk\n",
    ]
    return _read(folder, sources, f"{SDK_FOLDER}/") | {
        f"{FOLDER}/go.mod": "\n".join(module).encode(),
        f"{FOLDER}/go.sum": (folder / "go.sum").read_bytes(),
    }


LANGUAGES = {
    language.name: language
    for language in (
        Language("python", "adapter.py", 'launch("../adapter.py")'),
        Language(
            "typescript",
            f"{FOLDER}/adapter.ts",
            f'launch("node", "--import", "tsx", "adapter.ts", cwd="../{FOLDER}")',
            f"{FOLDER}/package.json",
            _node_sdk,
            ("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel", "error"),
        ),
        Language(
            "go",
            f"{FOLDER}/main.go",
            f'launch("go", "run", ".", cwd="../{FOLDER}", env={{"GOWORK": "off"}}, ready_timeout=300)',
            f"{FOLDER}/go.mod",
            _go_sdk,
            ("go", "build", "-o", os.devnull, "."),
        ),
    )
}
