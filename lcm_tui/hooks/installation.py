"""Installing into a client and uninstalling: all or nothing, and the one exactly undoes the other."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from difflib import unified_diff
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from lcm_tui.clients.installing import PLUGIN_MARK, Setup, Table, parsed, text_of
from lcm_tui.core.errors import BadInput
from lcm_tui.core.ids import digest
from lcm_tui.hooks import settings_file
from lcm_tui.hooks.settings_file import Keys, containers, edited, value_at


class FileBefore(msgspec.Struct, omit_defaults=True):
    """How a settings file was before we changed it. It holds none of the settings, which may include keys."""

    existed: bool = True
    containers: list[Keys] = []
    """Those for our entries that were there already."""
    spacing: str = ""
    """Its text with an x for all but white space, if that cannot be had again by writing the settings out."""
    digest: str = ""
    """Of its text without white space."""


class Record(msgspec.Struct):
    originals: dict[str, FileBefore] = {}
    """By the files' names."""
    folders: list[str] = []
    """Those that we made, relative to the client's."""


class FileChange(NamedTuple):
    """None stands for no file."""

    path: Path
    before: str | None
    after: str | None

    def diff(self) -> list[str]:
        before, after = ((text or "").splitlines() for text in (self.before, self.after))
        return list(unified_diff(before, after, lineterm="", n=2))[2:]


class InstallPlan(NamedTuple):
    changes: list[FileChange]
    folders: list[Path]
    """To remove afterwards, if they are empty."""

    def carry_out(self) -> None:
        for change in self.changes:
            _check_writable(change.path)
        made = [folder for change in self.changes for folder in change.path.parents if not folder.exists()]
        for count, (path, _, after) in enumerate(self.changes):
            try:
                _put(path, after)
            except BaseException as error:
                stuck = [change.path for change in self.changes[:count] if not _restored(change)]
                _remove_empty(made)
                if not isinstance(error, OSError):
                    raise
                outcome = f"Could not put back {', '.join(map(str, stuck))}." if stuck else "Nothing was changed."
                raise BadInput(f"Cannot write {path}: {error.strerror}. {outcome}") from None
        _remove_empty(self.folders)


def installing(setup: Setup) -> InstallPlan:
    if not _may_replace_plugin(setup):
        raise BadInput(f"lcm-tui did not write {next(iter(setup.plugin))}; move it away first. Nothing was changed.")
    record = _record_of(setup)
    changes = [FileChange(path, text_of(path), text) for path, text in setup.plugin.items()]
    for path, edit in _edits(setup, record, is_adding=True).items():
        before = text_of(path)
        if (after := edited(path, before or "", edit)) != (before or ""):
            changes.append(FileChange(path, before, after))
            record.originals.setdefault(path.name, _original(setup, changes[-1]))
    if changes := [change for change in changes if change.before != change.after]:
        path = setup.record
        new = {folder for each in [path, *(c.path for c in changes)] for folder in each.parents if not folder.exists()}
        record.folders = sorted({*record.folders, *(os.path.relpath(folder, setup.folder) for folder in new)})
        changes.insert(0, FileChange(path, text_of(path), msgspec.json.encode(record).decode() + "\n"))
    return InstallPlan([change for change in changes if change.before != change.after], [])


def uninstalling(setup: Setup) -> InstallPlan:
    record = _record_of(setup)
    changes = []
    for path, edit in _edits(setup, record, is_adding=False).items():
        if (before := text_of(path)) and (after := edited(path, before, edit)) != before:
            changes.append(
                FileChange(path, before, _as_it_was(path, after, record.originals.get(path.name, FileBefore())))
            )
    ours = [*(setup.plugin if _may_replace_plugin(setup) else ()), setup.record]
    changes += [FileChange(path, before, None) for path in ours if (before := text_of(path)) is not None]
    around = {folder for path in ours for folder in path.parents}
    return InstallPlan(
        changes, [folder for folder in around if os.path.relpath(folder, setup.folder) in record.folders]
    )


def _may_replace_plugin(setup: Setup) -> bool:
    found = [text for path in setup.plugin if (text := text_of(path)) is not None]
    return not found or found[0].startswith(PLUGIN_MARK) or set(found) <= set(setup.plugin.values())


def _record_of(setup: Setup) -> Record:
    """Without one, as after the first release's `install`, no file is deleted."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text_of(setup.record) or "{}", type=Record)
    return Record()


def _edits(setup: Setup, record: Record, is_adding: bool) -> dict[Path, Callable[[Table], None]]:
    def edit(path: Path, settings: Table) -> None:
        theirs = record.originals.get(path.name, FileBefore()).containers
        if hook and is_adding and path == hook.path:
            settings_file.add_hook(hook, settings)
        elif hook and path in hook_files:
            settings_file.remove_hook(hook, theirs, settings)
        if server and is_adding and path == server.path:
            settings_file.add_server(server, settings)
        elif server and path == server.path:
            settings_file.remove_server(server, theirs, settings)

    hook, server = setup.hook, setup.server
    hook_files = [hook.path, *setup.other_hook_files] if hook else []
    return {path: partial(edit, path) for path in hook_files + ([server.path] if server else [])}


def _original(setup: Setup, change: FileChange) -> FileBefore:
    path, before, after = change
    if before is None:
        return FileBefore(existed=False)
    settings, entries = parsed(path, before), [entry for entry in (setup.hook, setup.server) if entry]
    original = FileBefore(containers=[k for e in entries for k in containers(e) if value_at(settings, k) in ({}, [])])
    undo = _edits(setup, Record({path.name: original}), is_adding=False)[path]
    if edited(path, after or "", undo) != before:
        original.spacing, original.digest = re.sub(r"\S", "x", before), digest("".join(before.split()))
    return original


def _as_it_was(path: Path, text: str, original: FileBefore) -> str | None:
    """`text` is without our entries. If the person has changed the file since, it stays as it is now."""
    letters = "".join(text.split())
    if letters in ("", "{}") and not original.existed and not path.is_symlink():
        return None
    if letters == "{}" and original.digest == digest(""):
        return original.spacing
    if digest(letters) != original.digest or len(letters) != original.spacing.count("x"):
        return text
    remaining = iter(letters)
    spaced = re.sub("x", lambda _: next(remaining), original.spacing)
    return spaced if parsed(path, spaced) == parsed(path, text) else text


def _check_writable(path: Path) -> None:
    """Replacing a file needs no leave from the file itself, and root needs none at all, so we look."""
    for place in (path.resolve(), _existing(path.resolve().parent)):
        if place.exists() and not (os.access(place, os.W_OK) and place.stat().st_mode & stat.S_IWUSR):
            raise BadInput(f"{place} is read-only; make it writable, then run this again. Nothing was changed.")


def _existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())


def _put(path: Path, text: str | None) -> None:
    """A link stays a link, a file keeps its owner and mode, and what is new belongs to the owner of its folder."""
    if text is None:
        path.unlink()
        return
    path = path.resolve()
    owner, new_folders = _existing(path).stat(), [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".lcm-tui-") as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(text.encode())
        if path.exists():
            shutil.copymode(path, draft)
        if os.name == "posix" and (path.exists() or os.geteuid() == 0):
            for made in (*new_folders, draft):
                os.chown(made, owner.st_uid, owner.st_gid)
        os.replace(draft, path)


def _restored(change: FileChange) -> bool:
    with suppress(OSError):
        _put(change.path, change.before)
        return True
    return False


def _remove_empty(folders: list[Path]) -> None:
    for folder in sorted(set(folders), reverse=True):
        with suppress(OSError):
            folder.rmdir()
