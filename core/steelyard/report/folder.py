"""The results folder: written whole or not at all, and never over anyone else's file."""

import hashlib
import json
import secrets
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from steelyard.errors import SteelyardError
from steelyard.tables.table import Table
from steelyard.tables.write import write_csv

REPORT = "report.json"


def save_folder(
    folder: Path,
    tables: Mapping[str, pd.DataFrame],
    report: dict[str, Any],
    inputs: Sequence[Table],
) -> list[Path]:
    """The report lists each file with its hash, which is how a later run knows it as ours."""
    files = {f"{name}.csv": table for name, table in tables.items()}
    names = [*files, REPORT]
    try:
        ours = _written_before(folder)
        read = {table.path.resolve() for table in inputs if table.path}
        for path in (folder / name for name in names):
            if path.resolve() in read:
                raise SteelyardError(f"{path} is an input of this run; choose another folder")
            if (path.exists() or path.is_symlink()) and path.name not in ours:
                raise SteelyardError(
                    f"{path} was not written by Steelyard, or has been changed since; "
                    "move it, or choose another folder"
                )
        exists = folder.exists()
        draft = (folder if exists else folder.parent) / f".steelyard-{secrets.token_hex(4)}"
        draft.mkdir(parents=True)
        try:
            for name, table in files.items():
                write_csv(table, draft / name)
            manifest = {
                "files": {name: _sha256(draft / name) for name in files},
                "earlier_files": {
                    name: digest for name, digest in ours.items() if name not in names
                },
            }
            text = json.dumps(report | manifest, indent=1, ensure_ascii=False, allow_nan=False)
            (draft / REPORT).write_text(text + "\n", encoding="utf-8")
            if exists:
                for name in names:
                    (draft / name).replace(folder / name)
            else:
                draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise SteelyardError(f"cannot write to {folder}: {error.strerror or error}") from None
    return [folder / name for name in names]


def _written_before(folder: Path) -> dict[str, str]:
    """The files that an earlier run left here and that nobody has changed, with their hashes."""
    try:
        report = json.loads((folder / REPORT).read_text(encoding="utf-8"))
        listed = report["earlier_files"] | report["files"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}
    return {REPORT: ""} | {
        name: digest
        for name, digest in listed.items()
        if (folder / name).is_file() and _sha256(folder / name) == digest
    }


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
