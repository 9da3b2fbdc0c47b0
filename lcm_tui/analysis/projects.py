"""Which folders are one project: a repository, the folders in it, and its worktrees."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath

_GIT_LINK = re.compile(r"gitdir: (.+)[/\\]\.git[/\\]worktrees[/\\]")
_WORKTREES = [
    # Those of an agent's own home have the repository's name last, and a shared folder of them has it first.
    re.compile(r"(.*/\.\w+/worktrees/[0-9a-f]{4,}/[^/]+)"),
    re.compile(r"(.+?)(?:/\.\w+/worktrees|/\.worktrees?|[._-]+worktrees)/"),
    re.compile(r"(.*/worktrees/[^/]+)/"),
]


def project_of(folder: str) -> str:
    """The repository's main folder. Where the folder is gone, the usual names of worktrees have to tell."""
    if not os.path.isdir(folder):
        slashed = folder.replace("\\", "/")
        return next((folder[: found.end(1)] for pattern in _WORKTREES if (found := pattern.match(slashed))), folder)
    for above in [Path(folder), *Path(folder).parents]:
        if above == Path.home():  # A repository of dot files does not make all work one project.
            break
        if os.path.exists(git := above / ".git"):
            with suppress(OSError, ValueError):
                if link := _GIT_LINK.match(git.read_text("utf-8")):
                    return os.path.normpath(above / link[1])
            return str(above)
    return folder


def projects_of(folders: Iterable[str]) -> dict[str, str]:
    """Each folder's project.

    Projects that are not on this machine go by their names, as those of a team's logs must. A worktree that is gone
    joins the one project that has its name.
    """
    found = {folder: project_of(folder) for folder in sorted(set(folders))}
    here = {project for project in found.values() if os.path.isdir(project)}
    named: dict[str, str] = {}
    for folder, project in found.items():
        if project not in here:
            name = PureWindowsPath(project).name
            alike = [each for each in here if Path(each).name == name and project != folder]
            found[folder] = alike[0] if len(alike) == 1 else named.setdefault(name, project)
    return found
