"""Writes the viewer as one HTML file, or as a folder that any static host can serve."""

from __future__ import annotations

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from niceeval.model import UsageError
from niceeval.view.bundle import Mode, page
from niceeval.view.site import Site

_INDEX = "index.html"
_DOCUMENTS = "data"


def export(site: Site, out: Path) -> Path:
    """Writes `site` to `out`, and returns the file to open. A path ending in `.html` or `.htm` gets one file.

    Any other path is a folder. An earlier export is replaced only once the new one is whole. Raises
    UsageError if `out` cannot be written, or would replace something that is not an export.
    """
    single = out.suffix.lower() in {".html", ".htm"}
    try:
        if single:
            _check_replaceable(out, "file")
        else:
            _check_replaceable(out / _INDEX, "folder", out / _DOCUMENTS)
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


def _check_replaceable(index: Path, mode: Mode, *beside: Path) -> None:
    """Refuses if `index`, or anything `beside` it, exists and `index` is not the page of an export."""
    if index.is_file():
        with index.open("rb") as file:
            if f'<html lang="en" data-mode="{mode}">'.encode() in file.read(100):
                return
    for taken in (index, *beside):
        if taken.exists():
            raise UsageError(
                f"{taken} is not from an earlier export, so it stays. Give --out another {mode}."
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
