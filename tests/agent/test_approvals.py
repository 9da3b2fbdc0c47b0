import pytest

from lcm_tui.agent.approvals import No, sole_program
from tests.support.agents import use
from tests.support.server import Server, in_order, tool


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("ls", "ls"),
        (" pytest -q tests/test_a.py::test_b[x] -k 'a or b' 2>&1\n", "pytest"),
        ('git commit -m "Fix (a); b && \\"c\\""', "git"),
        ("./run.sh *.py --name=café", "./run.sh"),
    ],
)
def test_a_plain_command_names_its_program(command, program):
    assert sole_program(command) == program


@pytest.mark.parametrize(
    "command",
    [
        *(f"ls {rest}" for rest in ["; id", "&& id", "|| id", "| id", "& id", "\nid", "\rid", "> a", "2>&1 >a", "< a"]),
        *(f"ls {rest}" for rest in ["$(id)", "`id`", '"$(id)"', '"`id`"', "<(id)", "${a:=b}", "$'\\''; id #'"]),
        *(f"ls {rest}" for rest in ["\\'; id \\'", '"\\\\"; id #"', "# '\nid #'", "'a", "() { id; }", "2>&1a"]),
        *["A=1 ls", "PATH=. ls", "(ls)", "{ ls; }", "l? a", "'ls'", "", "printf -v 'a[$(id)]' 1"],
        *["bash -c id", "/bin/sh a", "env id", "xargs id", "sudo id", "eval id", ". ./a", "time id"],
        "ls " + "a " * 100_000 + ";",
    ],
    ids=lambda command: command[:20],
)
def test_anything_more_names_none(command):
    assert sole_program(command) == ""


async def test_allowing_one_program_allows_no_other(make_agent, folder):
    asked = []

    async def approve(approval):
        asked.append((approval.detail, approval.program))
        return "no" if len(asked) > 2 else "program"

    agent = make_agent(approve=approve)
    for command in ["echo a; echo b", "echo one", "echo two", "echo three && touch made", "touch made"]:
        await use(agent, "bash", command=command)
    assert asked == [
        ("echo a; echo b", ""),
        ("echo one", "echo"),
        ("echo three && touch made", ""),
        ("touch made", "touch"),
    ]
    assert not (folder / "made").exists()


async def test_a_reason_for_no_reaches_the_model_as_the_persons_words(make_agent):
    async def approve(approval):
        return No("Never use npm here.")

    with Server(in_order(tool("bash", command="npm test"))) as server:
        agent = make_agent(approve=approve)
        await agent.turn("Test it.")
    assert server.calls[1].results == ["The user refused this, and said: Never use npm here."]
    assert [text for _, text in agent.session.ledger.typed()] == ["Test it.", "Never use npm here."]


async def test_an_approval_names_the_sub_agent_that_asks(make_agent):
    askers = []

    async def approve(approval):
        askers.append(approval.asker)
        return "no"

    with Server(
        in_order(tool("bash", command="ls"), tool("task", prompt="Run\nthe tests."), tool("bash", command="ls"))
    ):
        await make_agent(approve=approve).turn("Go.")
    assert askers == ["", "Run the tests."]
