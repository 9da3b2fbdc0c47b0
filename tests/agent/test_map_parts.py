import asyncio
import io
import json

import pytest

from lcm_tui.agent import map_job
from lcm_tui.agent.map_job import Items
from lcm_tui.agent.maps import Throttle
from lcm_tui.agent.schemas import Checker, InvalidOutput
from lcm_tui.core.errors import BadInput
from lcm_tui.llm.replies import RateLimited

LINES = ['{"name": "Zoë\u2028"}', '"plain"', '"plain"', "[1, 2]"]


def read(folder, data):
    (folder / "in.jsonl").write_bytes(data)
    return Items(folder / "in.jsonl", "in.jsonl", io.BytesIO())


@pytest.mark.parametrize(
    ("start", "between", "end"),
    [("\ufeff", "\n", "\n"), ("", "\r\n", "\r\n"), ("", "\r", ""), ("\n", " \n\t\n ", "\n\n")],
)
def test_input_as_people_save_it_gives_the_same_items(folder, start, between, end):
    clean = read(folder, "\n".join(LINES).encode())
    saved = read(folder, (start + between.join(LINES) + end).encode())
    assert saved.all == clean.all and [saved.text(item) for item in saved.all] == LINES
    assert len({item.fingerprint for item in saved.all}) == 4


def test_a_line_that_cannot_be_used_names_its_number_and_cause(folder):
    found = read(folder, b'1\n\n"caf\xe9"\n{"a":\n' + b"[" * 100_000 + b"\n2").all
    assert [item.error.split(":")[0] for item in found] == [
        "",
        "Line 3 is not UTF-8.",
        "Line 4 is not JSON",
        "Line 5 is nested too deeply, or holds too long a number.",
        "",
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no usable line"),
        (b"a,b\n1,2\n", "Line 1 is not JSON"),
        (b'[\n  "a",\n  "b"\n]', "indented JSON"),
        ('{"a": 1}\n'.encode("utf-16"), "not UTF-8"),
        (b"1\n" * 11, "over 10 items"),
    ],
)
def test_a_file_that_is_not_json_lines_is_refused(folder, monkeypatch, data, cause):
    monkeypatch.setattr(map_job, "MOST_ITEMS", 10)
    with pytest.raises(BadInput, match=cause):
        read(folder, data)


@pytest.mark.parametrize(
    "reply", ['{"a": [1]}', '```json\n{"a": [1]}\n```', 'Here it is: {"a": [1]}', 'I looked.\n\n{\n  "a": [1]\n}\n']
)
def test_json_is_found_in_the_usual_wrappings(reply):
    assert Checker({"type": "object"}).output(reply) == {"a": [1]}


@pytest.mark.parametrize("reply", ["", "Sorry.", '{"a": {"b": 1}', '{"a": NaN}', '{"a": 1e999}', "[]", "[" * 100_000])
def test_what_is_not_valid_is_not_taken(reply):
    with pytest.raises(InvalidOutput):
        Checker({"type": "object"}).output(reply)


def test_references_resolve_inside_the_schema_alone(tmp_path):
    checker = Checker({"$defs": {"count": {"type": "integer"}}, "items": {"$ref": "#/$defs/count"}})
    with pytest.raises(InvalidOutput, match=r"\$\[1\]"):
        checker.output('[1, "x"]')
    (tmp_path / "other.json").write_text("{}")
    for target in [(tmp_path / "other.json").as_uri(), "#/$defs/missing"]:
        with pytest.raises(BadInput, match="nothing is fetched"):
            Checker({"properties": {"a": {"$ref": target}}})


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"pattern": "^(a+)+$"}, "aa", "a" * 200 + "!"),
        ({"patternProperties": {"^(a+)+$": True}, "additionalProperties": False}, {"aa": 1}, {"a" * 200 + "!": 1}),
        ({"patternProperties": {"^n_": {"type": "integer"}}}, {"n_a": 1, "b": "x"}, {"n_a": "x"}),
        ({"properties": {"a": {}}, "additionalProperties": {"type": "null"}}, {"a": 1, "b": None}, {"b": 1}),
        (
            {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": "^(a+)+$", "items": {"$ref": "#"}},
            ["aa"],
            ["a" * 200 + "!"],
        ),
        ({"pattern": "^a$"}, "a", "b\na"),
        ({"pattern": r"^[\u4e00-\u9fff]\p{Lu}\\u0041$"}, "漢É\\u0041", "aÉ\\u0041"),
    ],
)
def test_patterns_are_obeyed_and_cannot_hang(schema, valid, invalid):
    checker = Checker(schema)
    assert checker.output(json.dumps(valid)) == valid
    with pytest.raises(InvalidOutput):
        checker.output(json.dumps(invalid))


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"items": {"pattern": "(?=a)"}}, "look-around"),
        ({"patternProperties": {"(": {}}}, "Bad regular expression"),
        ({"allOf": [{"patternProperties": {"a": {}}}], "unevaluatedProperties": False}, "use additionalProperties"),
    ],
)
def test_a_pattern_that_cannot_be_run_safely_is_refused_at_once(schema, cause):
    with pytest.raises(BadInput, match=cause):
        Checker(schema)


async def test_a_burst_of_rate_limits_halves_the_pool_once_and_successes_restore_it():
    throttle, active, overlaps = Throttle(16), 0, []

    async def send():
        nonlocal active
        active += 1
        overlaps.append(active)
        is_limited = len(overlaps) <= 16
        await asyncio.sleep(0.05)
        active -= 1
        if is_limited:
            raise RateLimited("busy", 0.02)

    await asyncio.gather(*(throttle.call(send) for _ in range(16)))
    assert overlaps[:24] == [*range(1, 17), *range(1, 9)] and overlaps[24] <= 8
    assert len(overlaps) == 32 and throttle.limit == 16
