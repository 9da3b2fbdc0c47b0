import random
import re

import pytest

from lcm_tui.agent.options import Role
from lcm_tui.analysis import recall
from lcm_tui.core.messages import Message
from lcm_tui.engine.session import Session
from tests.support.agents import use
from tests.support.sessions import call, filler, human, replayed, result, session_with, turns


async def pages(agent, name, store_results=False, **arguments):
    """Each page's text without its heading, following the offsets as a model would."""
    found, offset = [], 0
    while offset is not None:
        page = await use(agent, name, **arguments, offset=offset)
        if store_results:
            agent.session.append(call("page", name, pattern=arguments.get("pattern", "")))
            assert agent.session.append(result("page", page)).stand_in is None
        heading, _, text = page.partition("\n")
        found.append(text)
        offset = int(match[1]) if (match := re.search(r"Next: offset (\d+)", heading)) else None
    return found


@pytest.mark.parametrize(
    ("text", "window"),
    [(filler(random.Random(0), 160_000), 200_000), ("🙂漢\0\r\n\ud83d" * 2000, 8000), (" " * 100_000 + "x", 8000)],
    ids=["1 MB", "dense", "sparse"],
)
async def test_pages_of_a_message_join_exactly_and_never_become_references(make_agent, store, text, window):
    agent = make_agent(session_with(store, [human("Go."), call("a"), result("a", text)]), window=window)
    found = await pages(agent, "lcm_describe", True, id=agent.session.ledger.entry(3).id[:12])
    assert len(found) > 1
    assert "".join(found) == text


async def test_grep_pages_are_grouped_complete_and_ignore_earlier_searches(make_agent, store):
    agent = make_agent(replayed(store, turns(45)), window=8000)
    view, heading, seen = agent.session.view(), None, []
    for line in "\n".join(await pages(agent, "lcm_grep", True, pattern="Request ")).splitlines():
        if not line.startswith(" "):
            heading = line
            continue
        seen.append(position := int(re.search(r"#(\d+)", line)[1]))
        assert (summary.id if (summary := view.covering(position)) else "Not summarized") in heading
    assert seen == list(range(1, 180, 4))


async def test_grep_gives_the_offset_of_a_hit_in_a_long_message(make_agent, store):
    agent = make_agent(session_with(store, [human("word " * 10_000 + "foo.bar(")]))
    assert "at offset 50000" in await use(agent, "lcm_grep", pattern="foo.bar(")
    assert (await use(agent, "lcm_describe", id="#1", offset=50_000)).endswith("This is the end.]\nfoo.bar(")


async def test_a_summary_lists_its_children(make_agent, store):
    agent = make_agent(replayed(store, turns(45)))
    view = agent.session.view()
    for summary in list(view.dag.walk(view.summaries))[:3]:
        text = "".join(await pages(agent, "lcm_describe", id=summary.id))
        assert text.startswith(summary.text)
        assert all(child.id in text for child in view.dag.children(summary))


async def test_a_subagent_expands_its_ancestors_and_nobody_else(make_agent, store):
    parent = make_agent(replayed(store, turns(30)))
    child, sibling = (
        Session.create(store, parent.session.settings, parent=parent.session.id, relation="subagent") for _ in "ab"
    )
    private = sibling.append(Message.of("user", "Only mine."))
    agent, summary = parent.child(child, Role(1), parent.spend, 50), parent.session.view().summaries[0]
    text = "".join(await pages(agent, "lcm_expand", id=summary.id))
    originals = [original.message.text + "\n" for original in parent.session.ledger.originals(1, summary.last)]
    assert re.split(r"(?m)^--- msg_.*\n", text)[1:] == originals
    assert f"in parent session {parent.session.id}" in await use(agent, "lcm_grep", pattern="Request 0")
    assert "Nothing in this history" in await use(agent, "lcm_expand", id=private.id)
    assert "no message matches" in await use(agent, "lcm_grep", pattern="Only mine")
    assert [ledger.id for ledger in recall.lineage(parent.session.ledger)] == [parent.session.id]


async def test_describe_reads_files_and_state(make_agent, folder):
    text = filler(random.Random(0), 5000)
    (folder / "big.txt").write_text(text)
    agent = make_agent()
    file = re.search(r"file_\w+", await use(agent, "read_file", path="big.txt"))[0]
    state = re.search(r"state_\w+", await use(agent, "commit_state", key="notes", value=text))[0]
    for id in (file, state):
        assert "".join(await pages(agent, "lcm_describe", True, id=id)) == text


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("lcm_describe", {"id": "sum_nope"}, "Nothing in this history"),
        ("lcm_describe", {"id": "file_nope"}, "No file"),
        ("lcm_describe", {"id": "map_nope"}, "No map"),
        ("lcm_describe", {"id": "#1", "offset": 99}, "between 0 and 3"),
        ("lcm_grep", {"pattern": "(", "mode": "regex"}, "Bad regular expression"),
        ("lcm_grep", {"pattern": ""}, "empty"),
        ("lcm_grep", {"pattern": "Go", "offset": 1}, "between 0 and 0"),
    ],
)
async def test_bad_requests_name_their_cause(make_agent, store, name, arguments, cause):
    assert cause in await use(make_agent(session_with(store, [human("Go.")])), name, **arguments)
