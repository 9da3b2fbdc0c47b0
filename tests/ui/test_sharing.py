import pytest

from tests.support.app import viewing
from tests.support.sessions import human, session_with, turns


@pytest.mark.parametrize(
    ("words", "suffix", "start"), [("HTML page", "html", "<!doctype"), ("as Markdown", "md", "# ")]
)
async def test_the_palette_saves_a_report_without_text(store, tmp_path, monkeypatch, words, suffix, start):
    monkeypatch.chdir(tmp_path)
    session = session_with(store, [human("Write to ann@corp.example today."), *turns(2)])
    async with viewing(session) as person:
        await person.press("ctrl+p")
        await person.type(words)
        await person.until(lambda: "Save the" in person.sees() and "Light or dark" not in person.sees())
        await person.press("enter")
        await person.until_seeing(f"report-{session.id}.{suffix}")
        await person.press("ctrl+s")
        await person.until(lambda: "Wrote" in person.toasts)
    text = (tmp_path / f"report-{session.id}.{suffix}").read_text("utf-8")
    assert text.startswith(start) and "is left out" in text and "Write to" not in text
