"""`niceeval init`"""

import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Annotated, Literal

import typer

from niceeval.cli.starter import agents_md
from niceeval.cli.starter.languages import FOLDER, LANGUAGES, SDK_FOLDER, Files, Language, template
from niceeval.model import UsageError
from niceeval.model.text import printable


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", show_default=False, help="Where; by default, here.")
    ] = Path(),
    lang: Annotated[
        Literal["python", "typescript", "go"] | None,
        typer.Option(case_sensitive=False, help="The adapter's language; by default Python."),
    ] = None,
    install: Annotated[bool, typer.Option(help="Fetch a TypeScript or Go adapter's dependencies.")] = True,
) -> None:
    """Write an adapter, an eval and an experiment to start from. No file is overwritten.

    In an existing suite, without --lang, it only refreshes its block in AGENTS.md.
    """
    try:
        _init(folder, lang, install)
    except OSError as error:
        raise UsageError(
            f"{error.filename or folder}: {error.strerror}. Mend that, or name another folder."
        ) from None


def _init(folder: Path, lang: str | None, install: bool) -> None:
    root = folder.resolve()
    notes = root / "AGENTS.md"
    before = notes.read_bytes() if notes.exists() else b""
    after = agents_md.with_block(before, agents_md.block(root))
    is_suite = (root / "experiments").is_dir() and any(root.glob("evals/**/*_eval.py"))
    language = None if is_suite and not lang else LANGUAGES[lang or "python"]

    experiment = ""
    if language:
        _check(root, language, install)
        experiment = _experiment_name(root, language)
        files = language.files() | {f"experiments/{experiment}.py": language.experiment()}
        _write(root, files | template("common"))
    if after != before:
        agents_md.save(notes, after)
    _report("kept" if after == before else "updated" if before else "wrote", notes.name)
    if not language:
        print("\nThis is a suite already. To add an adapter to it, pass --lang.")
        return

    if install and language.install:
        _install(folder / FOLDER, language.install)
    niceeval = "niceeval" if root == Path.cwd() else shlex.join(["niceeval", "-C", str(folder)])
    print(printable(f"\nRun the eval:       {niceeval} exp {experiment}"))
    print(printable(f"Talk to the agent:  {niceeval} chat {experiment}"))
    print(printable(f"Then call your own agent in {folder / language.source}."))


def _check(root: Path, language: Language, install: bool) -> None:
    """Raises if the suite cannot be started here. It runs before anything is written."""
    if install and language.install and not shutil.which(language.install[0]):
        raise UsageError(
            f"--lang {language.name} needs `{language.install[0]}`, which is not on PATH. "
            "Install it, or pass --no-install to write only the files."
        )
    if language.manifest and any((root / FOLDER).glob("*")):
        manifest = root / language.manifest
        if not (manifest.is_file() and b"niceeval" in manifest.read_bytes()):
            raise UsageError(
                f"{FOLDER}/ holds something other than a niceeval adapter in {language.name}. "
                f"Give the suite a folder of its own: niceeval init --lang {language.name} DIR"
            )


def _experiment_name(root: Path, language: Language) -> str:
    """Names the new experiment `local`, unless an earlier adapter has that name."""
    own, local = (root / f"experiments/{name}.py" for name in (language.name, "local"))
    taken = local.exists() and not (root / language.source).exists()
    return language.name if taken or own.exists() else "local"


def _write(root: Path, files: Files) -> None:
    sdk = {name: files.pop(name) for name in list(files) if name.startswith(f"{SDK_FOLDER}/")}
    for name, content in files.items():
        _report("wrote" if _create(root / name, content) else "kept", name)
    if sdk:
        # Filling the gaps of an older copy would mix two versions.
        fresh = not (root / SDK_FOLDER).exists()
        for name, content in sdk.items() if fresh else ():
            _create(root / name, content)
        _report("wrote" if fresh else "kept", f"{SDK_FOLDER}/")
    for path in sorted(root.glob("experiments/**/[!_.]*.py")):
        if path.is_file() and b"define_experiment" not in path.read_bytes():
            name = path.relative_to(root).as_posix()
            _report("beware", f"{name} is no experiment, yet `niceeval exp` runs it unless you name one")


def _create(path: Path, content: bytes) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return False
    return True


def _install(folder: Path, argv: tuple[str, ...]) -> None:
    _report("running", f"{argv[0]} {argv[1]}")
    if subprocess.run(argv, cwd=folder, env=os.environ | {"GOWORK": "off"}, stdout=2).returncode:
        raise UsageError(
            f"`{argv[0]} {argv[1]}` failed, as it says above. The files are written: "
            f"mend the cause, and run it again in {folder}."
        )


def _report(verb: str, what: str) -> None:
    print(printable(f"{verb:>8}  {what}"), flush=True)
