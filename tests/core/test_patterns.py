import re
from importlib import import_module
from pathlib import Path

import lcm_tui
from lcm_tui.core.strings import regex


def test_every_pattern_that_waits_for_its_first_use_compiles():
    package = Path(lcm_tui.__file__).parent
    files = [file for file in package.rglob("*.py") if " = regex(" in file.read_text("utf-8")]
    modules = [import_module(".".join(file.relative_to(package.parent).with_suffix("").parts)) for file in files]
    waiting = [value for module in modules for value in vars(module).values() if type(value) is type(regex(""))]
    assert len(waiting) > 50 and all(pattern.pattern for pattern in waiting)


def test_a_pattern_keeps_its_flags():
    assert regex("(b)", re.IGNORECASE).search("aBc")[1] == "B"
