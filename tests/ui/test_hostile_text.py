from lcm_tui.core.messages import Message
from tests.support.app import viewing
from tests.support.sessions import call, human, replayed, result, turns
from tests.support.terminal import Terminal

MARKUP = "[/dim] list[int] [b [@click=app.quit]x[/] </summary>"
ESCAPES = "\x1b]0;PWNED\x1b\\ \x1bc \x9b31m \x00 \u202e \ud83d 👩‍👩‍👧"
HOSTILE = f"Never use {MARKUP} {ESCAPES}"


def hostile_session(store):
    nasty = [human(HOSTILE), call("a", HOSTILE, HOSTILE, **{HOSTILE: HOSTILE}), result("a", HOSTILE)]
    nasty.append(Message.of("assistant", f"```python\n{HOSTILE}\n```"))
    session = replayed(store, [*nasty, *turns(12), *nasty], model=HOSTILE, system=HOSTILE)
    session.record("error", message=HOSTILE)
    return session


async def test_markup_stays_text_in_every_pane_and_dialog(store):
    async with viewing(hostile_session(store)) as person:
        assert MARKUP.removesuffix("</summary>") in person.sees("#title")
        await person.press("home")
        assert MARKUP in person.sees("#detail")
        for keys in [*"12345DdJSE", "t", "enter", "p", ",", "escape", "e", "escape", "o"]:
            await person.press(keys)
            assert not set(person.sees()) & set("\x1b\x9b\x00\u202e\ud83d")
        assert MARKUP in person.sees()


def test_no_escape_from_a_transcript_reaches_a_real_terminal(store):
    session = hostile_session(store)
    steps = [
        ("", "PWNED"), ("\x1b[H", "left the prompt"), ("J", "would be sent"), ("E", "error"), ("5", "Heaviest"),
        ("t", "Your instructions"), ("\r", "First appears"), (",", "System prompt"),
    ]  # fmt: skip
    with Terminal("lcm_tui", "--db", store.path, "open", session.id) as terminal:
        for keys, awaited in steps:
            terminal.press(keys, awaited)
    assert "␛]0;PWNED".encode() in terminal.output
    for forbidden in ("\x1b]0;", "\x1bc", "\x9b", "\x00", "\u202e"):
        assert forbidden.encode() not in terminal.output
