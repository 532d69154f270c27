"""Writes the viewer as one HTML file, or as a folder that any static host can serve."""

from __future__ import annotations

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from niceeval.model import UsageError
from niceeval.view.bundle import page
from niceeval.view.site import Site

_INDEX = "index.html"
_DOCUMENTS = "data"


def export(site: Site, out: Path) -> Path:
    """Writes `site` to `out`, and returns the file to open. A path ending in `.html` or `.htm` gets one file.

    Any other path is a folder. An earlier export is replaced only once the new one is whole. Raises
    UsageError if `out` cannot be written, or is a folder with someone else's `index.html` or `data`.
    """
    single = out.suffix.lower() in {".html", ".htm"}
    try:
        if not single:
            _check_replaceable(out)
        folder = out.parent if single else out
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".export-") as temporary:
            draft = Path(temporary)
            if single:
                _write_file(site, draft / _INDEX)
                return (draft / _INDEX).replace(out)
            _write_folder(site, draft)
            if (out / _DOCUMENTS).exists():
                (out / _DOCUMENTS).rename(draft / "replaced")
            (draft / _DOCUMENTS).rename(out / _DOCUMENTS)
            return (draft / _INDEX).replace(out / _INDEX)
    except OSError as error:
        raise UsageError(f"{out} cannot be written: {error.strerror}. Give --out another path.") from None


def _check_replaceable(out: Path) -> None:
    index = out / _INDEX
    ours = index.is_file() and b'<html lang="en" data-mode="folder">' in index.read_bytes()[:100]
    for taken in (index, out / _DOCUMENTS):
        if taken.exists() and not ours:
            raise UsageError(
                f"{taken} is not from an earlier export, so it stays. Give --out another folder."
            )


def _write_file(site: Site, path: Path) -> None:
    with path.open("wb") as file:
        file.write(page("file").html.encode())
        for name, document in site.documents():
            # With no `<` in it, nothing in a document can end its element.
            text = document.replace(b"<", rb"\u003c")
            file.write(
                b'<script type="application/json" id="%b">%b</script>\n' % (_document_id(name).encode(), text)
            )


def _write_folder(site: Site, folder: Path) -> None:
    """Writes each document as a script, which a browser loads from `file:` as well as from a host."""
    (folder / _INDEX).write_text(page("folder").html, "utf-8")
    (folder / _DOCUMENTS).mkdir()
    for name, document in site.documents():
        text = json.dumps(document.decode())
        (folder / _DOCUMENTS / f"{_document_id(name)}.js").write_text(
            f"document.currentScript.dataset.json={text}"
        )


def _document_id(name: str) -> str:
    """Hashes a name into one that is safe in a path or an attribute: 64 bits of FNV-1a, as in data.js."""
    value = 0xCBF29CE484222325
    for byte in name.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return f"{value:x}"
