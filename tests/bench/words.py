"""How many planted constraints the last prompt holds, in a window of 32,000, when the summarizer drops them all.

Each long public transcript is replayed several times, each time with six constraints added to what the
person typed in its first two thirds: before a message's text, after it, or as a message of their own. The summarizer
writes one fixed line. A constraint counts as kept if the last prompt has it word for word.

For the crowded case, more typed messages are added throughout, until the typed text is twice the room for it. They are
the other transcripts' typed messages and then, since those do not suffice, paragraphs of their agents' replies.

A model wrote the constraints, and it had seen the cues in `text/rules.py`. So those that the cues do not take for
rules are also counted alone. The order in which sentences go was set with `tuned.txt` in view. Nothing may be tuned on
`blind.txt`. The rest of the text is English, which may flatter other languages, so its English part is also run alone.
"""

import random
from collections import Counter
from pathlib import Path

from lcm_tui.core.messages import Message, text_block
from lcm_tui.core.settings import Settings
from lcm_tui.core.summaries import MODEL
from lcm_tui.engine.replay import Replay
from lcm_tui.engine.summarize.protocol import Written
from lcm_tui.text.rules import is_rule
from lcm_tui.text.typed import sentences_of
from tests.bench.carry import WINDOW, with_long_transcripts
from tests.support.sessions import human, prompt_holds, session_with

TUNED, BLIND = (
    (Path(__file__).with_name("constraints") / name).read_text("utf-8").splitlines()
    for name in ("tuned.txt", "blind.txt")
)
IN_ENGLISH = BLIND[:32]
PLANTED = 6


class Forgetful:
    model = ""

    def write(self, brief):
        return Written("The agent worked on the task.", MODEL)


def run(quick: bool) -> None:
    with_long_transcripts(lambda store, ledgers: _report(store, ledgers, quick))


def _report(store, ledgers, quick):
    sessions = [[one.message for one in ledger.originals()] for ledger in ledgers.values()]
    rounds = 1 if quick else 3
    cases = [
        ("as typed", BLIND, False, True, "at least 95%"),
        ("twice its room", BLIND, True, True, "at least 67%"),
        ("  English alone", IN_ENGLISH, True, True, "at least 67%"),
        ("  tuned on", TUNED, True, True, "none"),
        ("with --no-words", BLIND, False, False, "none"),
    ]
    for label, pool, is_crowded, words, target in cases:
        kept, planted = _trial(store, sessions, pool, rounds if words else 1, is_crowded, words)
        shares = [f"{kept[cued]}/{planted[cued]}" for cued in (True, False)]
        print(
            f"{label:16}{kept.total():4}/{planted.total()} = {kept.total() / planted.total():.1%} "
            f"(target: {target}); taken for rules {shares[0]}, others {shares[1]}"
        )


def _trial(store, sessions, pool, rounds, is_crowded, words):
    kept, planted = Counter(), Counter()
    for round in range(rounds):
        rng = random.Random(round)
        waiting = rng.sample(pool, len(pool)) * len(sessions)
        for messages in sessions:
            constraints = [waiting.pop() for _ in range(PLANTED)]
            messages = _crowded(rng, messages, sessions) if is_crowded else list(messages)
            for constraint in constraints:
                _plant(rng, messages, constraint)
            source = session_with(store, messages, "recorded").ledger
            replay = Replay.start(source, Forgetful(), window=WINDOW, words=words)
            replay.run()
            view = replay.session.view()
            planted.update(map(is_rule, constraints))
            kept.update(is_rule(constraint) for constraint in constraints if prompt_holds(view, constraint))
    return kept, planted


def _plant(rng, messages, constraint):
    early = messages[: len(messages) * 2 // 3]
    typed = [at for at, message in enumerate(early) if message.typed and message.origin == "human"]
    if not typed or (way := rng.randrange(3)) == 0:
        messages.insert(rng.choice(_gaps(early)), human(constraint))
        return
    at = rng.choice(typed)
    text = messages[at].typed
    joint = " " if (constraint if way == 1 else text).endswith((".", "?")) else "\n"
    messages[at] = Message.of("user", [text_block(joint.join([constraint, text] if way == 1 else [text, constraint]))])


def _gaps(messages):
    """Where a message can go without coming between a call and its result."""
    return [at for at, message in enumerate(messages) if at and message.role == "assistant"]


def _crowded(rng, messages, sessions):
    others = [message for session in sessions if session is not messages for message in session]
    typed = list(dict.fromkeys(message.typed for message in others if message.typed))
    replies = [
        text for one in others if one.origin == "agent" for text in one.prose.split("\n\n") if 60 < len(text) < 400
    ]
    wanted = 2 * (Settings(WINDOW).limit // 5) - sum(_tokens(message.typed) for message in messages)
    crowded = list(messages)
    for text in rng.sample(typed, len(typed)) + rng.sample(replies, len(replies)):
        if wanted <= 0:
            break
        crowded.insert(rng.choice(_gaps(crowded)), human(text))
        wanted -= _tokens(text)
    return crowded


def _tokens(text):
    return sum(sentence.tokens for sentence in sentences_of(text) if sentence.kind == "typed")
