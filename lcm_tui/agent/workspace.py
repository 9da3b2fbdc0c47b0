"""The part of the disk that file tools may touch: the working folder, less what its ignore files name."""

import os
import secrets
import shutil
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from lcm_tui.core.errors import BadInput
from lcm_tui.core.strings import one_line

IGNORE_FILES = (".gitignore", ".claudeignore", ".lcmignore")
"""In rising order of precedence."""


class Workspace:
    """Made anew for each tool call, since it remembers the ignore files that it has read."""

    def __init__(self, folder: Path, store: Path | None = None) -> None:
        self.root = folder.resolve()
        self._store = store
        self._specs: dict[tuple[Path, Callable[[str], str]], GitIgnoreSpec] = {}
        # A repository's ignore files bind its subfolders too, unless they shut out the working folder itself.
        self._top = next((part for part in [self.root, *self.root.parents] if (part / ".git").exists()), self.root)
        if self._is_hidden(self.root):
            self._top = self.root

    def resolve(self, path: str) -> Path:
        """The real path, with links followed. It need not exist."""
        named = one_line(path, 120)
        try:
            given = self.root / Path(path).expanduser()
            real = given.resolve()
        except (ValueError, RuntimeError) as error:
            raise BadInput(f"{named!r} is not a usable path: {error}.") from error
        if not real.is_relative_to(self.root):
            raise BadInput(f"{named} is outside the working folder.")
        if any(map(self._is_hidden, {real, Path(os.path.normpath(given))})):
            raise BadInput(f"{named} is off limits: an ignore file names it, or it belongs to git or to lcm-tui.")
        return real

    def writable(self, path: str) -> Path:
        real = self.resolve(path)
        if real.exists() and not real.is_file():
            raise BadInput(f"{self.shown(real)} exists and is not a regular file.")
        if real.exists() and not os.access(real, os.W_OK):
            raise BadInput(f"{self.shown(real)} is read-only.")
        return real

    def shown(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def files(self, start: Path) -> Iterator[Path]:
        """The regular files at or under a resolved path, shallowest first. Links to folders are not followed."""
        if not start.exists():
            raise BadInput(f"{self.shown(start)} does not exist.")
        if start.is_file():
            yield start
        folders = deque([start])
        while folders:
            with suppress(OSError):
                for entry in sorted(os.scandir(folders.popleft()), key=lambda entry: entry.name):
                    path, is_folder = Path(entry), entry.is_dir(follow_symlinks=False)
                    if self._is_ignored(path, is_folder):
                        continue
                    if is_folder:
                        folders.append(path)
                    elif self._is_allowed_link(path) if entry.is_symlink() else entry.is_file():
                        yield path

    def _is_allowed_link(self, path: Path) -> bool:
        try:
            return self.resolve(str(path)).is_file()
        except BadInput:
            return False

    def _is_hidden(self, path: Path) -> bool:
        """As in git, nothing inside an ignored folder can be let back in."""
        inside = [part for part in [path, *path.parents] if part.is_relative_to(self._top) and part != self._top]
        return any(self._is_ignored(part, part != path or part.is_dir()) for part in reversed(inside))

    def _is_ignored(self, path: Path, is_folder: bool) -> bool:
        """In any case of its letters too: on macOS and Windows, `.ENV` is the file `.env`."""
        text = _folded(str(path))
        if _folded(path.name) == ".git" or (self._store and f"{text}-".startswith(_folded(f"{self._store}-"))):
            return True
        return self._verdict(path, is_folder, str) or self._verdict(path, is_folder, _folded)

    def _verdict(self, path: Path, is_folder: bool, spelling: Callable[[str], str]) -> bool:
        text = path.as_posix()
        for folder in path.parents:
            relative = text[len(folder.as_posix()) :].lstrip("/") + "/" * is_folder
            if (verdict := self._spec(folder, spelling).check_file(spelling(relative)).include) is not None:
                return verdict
            if folder == self._top:
                break
        return False

    def _spec(self, folder: Path, spelling: Callable[[str], str]) -> GitIgnoreSpec:
        if (folder, spelling) not in self._specs:
            found = [path for name in IGNORE_FILES if (path := folder / name).is_file()]
            lines = [line for path in found for line in spelling(path.read_text("utf-8-sig", "replace")).splitlines()]
            self._specs[folder, spelling] = GitIgnoreSpec.from_lines(filter(_is_pattern, lines), backend="simple")
        return self._specs[folder, spelling]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _is_pattern(line: str) -> bool:
    """Git skips a malformed line, where pathspec would refuse the file."""
    try:
        GitIgnoreSpec.from_lines([line], backend="simple")
    except ValueError:
        return False
    return True


def write_atomically(path: Path, data: bytes) -> None:
    """A crash or a full disk leaves the old content whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".lcm-{secrets.token_hex(6)}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
