"""The results folder: written whole or not at all, and never over anyone else's file.

Files are drafted beside the folder and then moved in. The draft's `report.json` is written last and
moved last, so a draft that has one is complete, and the next use of the folder finishes moving it.
"""

import glob
import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import pandas as pd

from steelyard.activity import working
from steelyard.errors import SteelyardError
from steelyard.report.record import FORMAT, as_json
from steelyard.tables.origin import Codebook
from steelyard.tables.table import Table
from steelyard.tables.write import write_table

REPORT, PAGE = "report.json", "report.html"
_ABANDONED = 24 * 3600  # seconds after which an unfinished draft is nobody's


@attrs.frozen(eq=False)
class Output:
    frame: pd.DataFrame
    codebook: Codebook = attrs.Factory(Codebook)


@attrs.frozen(eq=False)
class Contents:
    files: Mapping[str, Output]
    report: dict[str, Any]
    inputs: Sequence[Table]  # which must not be written over


def save_folder(folder: Path, contents: Contents) -> list[Path]:
    """The report lists each file with its hash, which is how a later run knows it as ours."""
    paths = [folder / name for name in (*contents.files, PAGE, REPORT)]
    names = [path.name for path in paths]
    try:
        _finish_interrupted(folder)
        ours = _written_before(folder)
        _refuse_others(paths, ours, contents.inputs)
        draft = _new_draft(folder)
        try:
            _write(draft, contents, {name: ours[name] for name in ours if name not in names})
            _move_in(draft, folder, names)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise SteelyardError(f"cannot write to {folder}: {error.strerror or error}") from None
    return paths


def _refuse_others(paths: Sequence[Path], ours: Mapping[str, str], inputs: Sequence[Table]) -> None:
    read = {table.origin.path.resolve() for table in inputs if table.origin.path}
    for path in paths:
        if path.resolve() in read:
            raise SteelyardError(f"{path} is an input of this run; choose another folder")
        if (path.exists() or path.is_symlink()) and path.name not in ours:
            raise SteelyardError(
                f"{path} was not written by Steelyard, or has been changed since; "
                "move it, or choose another folder"
            )


def _write(draft: Path, contents: Contents, earlier: Mapping[str, str]) -> None:
    from steelyard.report.page import page

    for name, output in contents.files.items():
        with working(name):
            write_table(output.frame, output.codebook, draft / name)
    (draft / PAGE).write_text(page(contents.report), encoding="utf-8")
    files = {name: _sha256(draft / name) for name in (*contents.files, PAGE)}
    text = as_json(contents.report | {"files": files, "earlier_files": earlier})
    (draft / "unfinished").write_text(text + "\n", encoding="utf-8")
    (draft / "unfinished").replace(draft / REPORT)


def read_report(folder: Path) -> dict[str, Any]:
    try:
        _finish_interrupted(folder)
        report = json.loads((folder / REPORT).read_text(encoding="utf-8"))
        newer = report["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        raise SteelyardError(
            f"{folder} is not a results folder: it has no {REPORT} of ours; name a file"
        ) from None
    if newer:
        raise SteelyardError(f"{folder} was written by a newer Steelyard; upgrade to read it")
    return report


def _homes(folder: Path) -> list[Path]:
    """Where a draft may be: beside the folder, or else inside it."""
    folder = folder.resolve()
    return [home / f".{folder.name}.steelyard-" for home in (folder.parent, folder)]


def _new_draft(folder: Path) -> Path:
    beside, inside = _homes(folder)
    apart = folder.exists() and (os.path.ismount(folder) or not os.access(beside.parent, os.W_OK))
    draft = Path(f"{inside if apart else beside}{secrets.token_hex(4)}")
    draft.mkdir(parents=True)
    return draft


def _move_in(draft: Path, folder: Path, names: Sequence[str]) -> None:
    """If a move fails, put back what was there."""
    if not folder.exists():
        draft.rename(folder)
        return
    (earlier := draft / "earlier").mkdir(exist_ok=True)
    try:
        for name in names:
            if (folder / name).exists():
                (folder / name).replace(earlier / name)
            (draft / name).replace(folder / name)
    except BaseException:
        for name in names:
            if (earlier / name).exists():
                (earlier / name).replace(folder / name)
            elif not (draft / name).exists():
                (folder / name).unlink()
        raise


def _finish_interrupted(folder: Path) -> None:
    for draft in (
        Path(path) for home in _homes(folder) for path in glob.glob(glob.escape(str(home)) + "*")
    ):
        if (draft / "earlier").exists() and (draft / REPORT).exists():
            files = sorted(path.name for path in draft.iterdir() if path.is_file())
            _move_in(draft, folder, sorted(files, key=REPORT.__eq__))
        elif not (draft / "earlier").exists() and time.time() - draft.stat().st_mtime < _ABANDONED:
            continue
        shutil.rmtree(draft, ignore_errors=True)


def _written_before(folder: Path) -> dict[str, str]:
    """The files that an earlier run left here and that nobody has changed, with their hashes."""
    try:
        report = json.loads((folder / REPORT).read_text(encoding="utf-8"))
        listed = report["earlier_files"] | report["files"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}
    return {REPORT: ""} | {
        name: digest for name, digest in listed.items() if is_unchanged(folder / name, digest)
    }


def is_unchanged(path: Path, digest: str) -> bool:
    return path.is_file() and _sha256(path) == digest


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
