"""Reports on disk: a JSON file each, apart from the journal, so that they do not crowd out its runs."""

import os
from pathlib import Path

import msgspec

from ..engine.journal.entries import encode
from ..spec.paths import existing_folder
from ..spec.problems import did_you_mean
from ..store.folders import StoreError, cannot_write, store_folder
from .report import FORMAT, Report


class _Version(msgspec.Struct):
    format: int


def save(report: Report, workdir: Path) -> None:
    file = store_folder(workdir, "evals") / f"{report.id}.json"
    try:
        file.with_suffix(".part").write_bytes(encode(report))
        file.with_suffix(".part").replace(file)
    except OSError as error:
        raise cannot_write(file, error) from None


def stored_evals(workdir: str | os.PathLike[str] = ".") -> list[str]:
    """Their ids, latest first."""
    return sorted((file.stem for file in existing_folder(workdir).glob(".tagma/evals/*.json")), reverse=True)


def open_eval(eval_id: str | None = None, workdir: str | os.PathLike[str] = ".") -> Report:
    """A stored report, by default the latest."""
    known = stored_evals(workdir)
    if not known or (eval_id and eval_id not in known):
        wanted = f"no eval `{eval_id}`" if eval_id else "no eval"
        raise StoreError(f"{wanted} is stored in {existing_folder(workdir)}.{did_you_mean(eval_id or '', known)}")
    file = existing_folder(workdir) / ".tagma" / "evals" / f"{eval_id or known[0]}.json"
    try:
        if msgspec.json.decode(data := file.read_bytes(), type=_Version).format > FORMAT:
            raise StoreError(f"{file} is from a newer tagma_nb. Upgrade to open it.")
        report = msgspec.json.decode(data, type=Report)
    except msgspec.DecodeError as error:
        raise StoreError(f"{file} is damaged: {error}.") from None
    report.context.update(workdir=existing_folder(workdir), save=save)
    return report
