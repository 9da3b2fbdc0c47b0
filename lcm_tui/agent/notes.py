"""What extends the system prompt: the folder's memory file, its skills, and plan mode."""

from dataclasses import dataclass
from pathlib import Path

from lcm_tui.core.layout import Note
from lcm_tui.core.strings import one_line
from lcm_tui.core.tokens import clip
from lcm_tui.llm.credentials import redact

MEMORY_FILES = ("AGENTS.md", "CLAUDE.md")
SKILL_FOLDERS = (".agents/skills", ".claude/skills", ".lcm/skills", "skills")
_LONGEST_FILE = 1_000_000
_PLAN_MODE = (
    "Plan mode: you can read but change nothing. Investigate, then call submit_plan. "
    "Once the user accepts the plan, carry it out."
)


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    path: Path
    text: str


def mode_note(planning: bool) -> Note:
    return Note.of("mode", _PLAN_MODE if planning else "")


def folder_notes(folder: Path, limit: int) -> tuple[Note, Note]:
    """Memory and skills. No compaction can shrink them, so each is cut to a share of the limit."""
    memory = ""
    for name in MEMORY_FILES:
        if text := _read(folder, folder / name).strip():
            gap = f"\n[… {{count:,}} characters left out; read {name} for them …]\n"
            memory = f"The project's instructions, from {name}:\n{clip(text, limit // 5, gap)}"
            break
    lines = "\n".join(f"{skill.name}: {skill.description}" for skill in find_skills(folder))
    listing = lines and f"When one of these skills fits the task, call load_skill first.\n{clip(lines, limit // 10)}"
    return Note.of("memory", memory), Note.of("skills", listing)


def find_skills(folder: Path) -> list[Skill]:
    """Each is named by its folder. Of two with one name, the earlier of SKILL_FOLDERS wins."""
    skills: dict[str, Skill] = {}
    for parent in SKILL_FOLDERS:
        for path in sorted((folder / parent).glob("*/SKILL.md")):
            if text := _read(folder, path):
                name = one_line(path.parent.name, 64)
                skills.setdefault(name, Skill(name, one_line(_description(text), 200), path.relative_to(folder), text))
    return list(skills.values())


def _description(text: str) -> str:
    """The front matter's `description`, else the first line of prose."""
    import yaml

    head, fence, body = text.removeprefix("---").partition("\n---")
    if not (text.startswith("---") and fence):
        head, body = "", text
    try:
        fields = yaml.load(head, yaml.BaseLoader)
    except yaml.YAMLError:
        # An unquoted colon is common in descriptions.
        fields = dict(line.split(":", 1) for line in head.splitlines() if ":" in line)
    if isinstance(fields, dict) and isinstance(description := fields.get("description"), str):
        return description
    return next((line for line in body.splitlines() if line.strip() and not line.startswith("#")), "")


def _read(folder: Path, path: Path) -> str:
    """Empty if it cannot be read, or is a link to somewhere outside the folder."""
    try:
        if not (path.is_file() and path.resolve().is_relative_to(folder.resolve())):
            return ""
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return redact(file.read(_LONGEST_FILE))
    except OSError:
        return ""
