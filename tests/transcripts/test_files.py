"""Files as people save them, damaged ones, and those past a limit."""

import codecs
import gzip
import json
import random

import pytest

from lcm_tui.clients.sources import records
from lcm_tui.core.errors import BadInput, NotFound
from lcm_tui.engine.prompt.assembly import build_request
from lcm_tui.engine.prompt.view import view_at
from lcm_tui.engine.verify import verify
from lcm_tui.store import catalog
from lcm_tui.transcripts.importer import import_file, original_chunks
from tests.support.transcripts import LINE_FORMATS, SAMPLES, codex, encoded, imported, lines, pi, plain_lines, said
from tests.support.validity import assert_valid


def saved_variously(sample):
    clean = encoded(sample)
    indented = "\n".join(json.dumps(value, indent=2) for value in (sample if isinstance(sample, list) else [sample]))
    for data in (clean, indented.encode()):
        yield codecs.BOM_UTF8 + data
        yield data.replace(b"\n", b"\r\n")
        yield b"\n \n" + data.replace(b"\n", b"\n\n") + b"\n"
        yield data.rstrip()
    yield json.dumps(sample, indent="\t").encode()
    yield json.dumps(sample, separators=(",\n", ":")).encode()


@pytest.mark.parametrize("format", SAMPLES)
def test_the_way_a_file_was_saved_makes_no_difference(store, tmp_path, format):
    _, clean = imported(store, tmp_path / "clean", encoded(SAMPLES[format]()))
    for data in saved_variously(SAMPLES[format]()):
        report, ledger = imported(store, tmp_path / "mes séances" / "copy (2).txt", data)
        assert (said(ledger), report.warnings) == (said(clean), []), data[:60]


@pytest.mark.parametrize(
    "damage", [b'{"role": "user", "content": "cut', b'{"role": ', b"\xff\xfe", b"[1, 2]", b"{", b"7"]
)
@pytest.mark.parametrize("number", [1, 3])
def test_a_damaged_line_is_skipped_by_its_number(store, tmp_path, number, damage):
    rows = lines(plain_lines()).splitlines(keepends=True)
    rows.insert(number - 1, damage + b"\n")
    report, ledger = imported(store, tmp_path / "s", b"".join(rows))
    assert report.messages == len(plain_lines())
    assert len(report.warnings) == 1 and f"line {number}," in report.warnings[0]
    assert b"".join(original_chunks(ledger)) == b"".join(rows)


@pytest.mark.parametrize("format", LINE_FORMATS)
def test_a_damaged_first_line_does_not_hide_the_format(store, tmp_path, format):
    report, _ = imported(store, tmp_path / "s", encoded(SAMPLES[format]())[9:])
    assert report.format == format and "line 1," in report.warnings[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"Dear diary\n", "line 1 is not a JSON object"),
        (random.Random(0).randbytes(3000), "UTF-8"),
        ('{"role": "user", "content": "x"}\n'.encode("utf-16"), "UTF-8"),
        (b"[]", "no messages"),
        (b'{"name": "package"}', "unknown format"),
        (b'[\n{"role": "user", "content": "x"},\n{"role"', "line 3"),
        (b'{"messages": []}\n{"messages": []}', "2 documents"),
    ],
    ids=range(8),
)
def test_what_is_no_transcript_gets_one_line_with_the_cause_and_the_formats(store, tmp_path, data, cause):
    with pytest.raises(BadInput, match=f"{cause}.*Claude Code.*ATIF") as refusal:
        imported(store, tmp_path / "s", data)
    assert "\n" not in str(refusal.value) and not catalog.sessions(store)


def test_a_folder_and_a_missing_file_are_named(store, tmp_path):
    with pytest.raises(BadInput, match="is a folder"):
        import_file(store, tmp_path)
    with pytest.raises(NotFound, match="no file"):
        import_file(store, tmp_path / "missing")


@pytest.mark.parametrize("depth", [150, 100_000])
@pytest.mark.parametrize("form", ['{"role": "user", "content": "ok"}\n{"role": "user", "x": %s}\n', "[%s]"])
def test_deep_nesting_is_refused(store, tmp_path, depth, form):
    with pytest.raises(BadInput, match="limit of 100 levels"):
        imported(store, tmp_path / "s", (form % ("[" * depth + "]" * depth)).encode())
    assert not catalog.sessions(store)


def test_a_huge_file_or_record_is_refused(store, tmp_path, monkeypatch):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(records.MAX_FILE + 1)
    with pytest.raises(BadInput, match="limit of 2 GB"):
        import_file(store, tmp_path / "huge")
    monkeypatch.setattr("lcm_tui.clients.sources.records.MAX_RECORD", 1 << 20)
    messages = [*plain_lines(), {"role": "user", "content": "x" * (1 << 20)}]
    for data in (lines(messages), json.dumps(messages).encode()):
        with pytest.raises(BadInput, match="8 is longer than the limit of 1 MB"):
            imported(store, tmp_path / "s", data)
    assert not catalog.sessions(store)


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1e999,
    10**30,
    "",
    " ",
    "\ud800\0",
    "u3",
    "e2",
    "text",
    "tool_use",
    [],
    {},
    [None],
    [[]],
    {"type": 1},
]


def mutated(value, rng, rate):
    if rng.random() < rate:
        return rng.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: mutated(item, rng, rate) for key, item in value.items() if rng.random() > rate}
    if isinstance(value, list):
        items = [mutated(item, rng, rate) for item in value for _ in range(rng.choices([1, 0, 2], [1, rate, rate])[0])]
        return rng.sample(items, len(items)) if rng.random() < rate * 3 else items
    return value


def mutants(format, seeds):
    for seed in seeds:
        rng, sample = random.Random(seed), SAMPLES[format]()
        if seed % 4:
            changed = mutated(sample, rng, rng.choice([0.01, 0.04, 0.1]))
            values = changed if isinstance(sample, list) and isinstance(changed, list) else [changed]
            yield "".join(json.dumps(value) + "\n" for value in values).encode()
        else:
            data = bytearray(encoded(sample))
            for _ in range(3):
                at = rng.randrange(len(data))
                data[at : at + rng.choice([0, 1, 40])] = rng.randbytes(rng.choice([0, 1, 3]))
            yield bytes(data)


@pytest.mark.parametrize("format", SAMPLES)
def test_mutated_input_is_imported_or_refused(store, tmp_path, format, seeds=range(60)):
    accepted = 0
    for number, data in enumerate(mutants(format, seeds)):
        try:
            _, ledger = imported(store, tmp_path / str(number), data)
        except BadInput:
            continue
        accepted += 1
        assert b"".join(original_chunks(ledger)) == data
        assert_valid(build_request(view_at(ledger), for_call=True))
    assert accepted > len(seeds) // 3 and verify(store) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lines([{"uuid": "a", "sessionId": "b", "event": "click"}]), "no message that can be read"),
        (b'[{"role": "user", "content": 5}]', "no message that can be read"),
        (gzip.compress(lines(plain_lines())), "compressed"),
        (b"\x28\xb5\x2f\xfd\x04\x58\n", "compressed"),
    ],
    ids=["analytics", "all damaged", "gzip", "zstd"],
)
def test_a_file_with_nothing_to_read_is_refused_with_its_cause(store, tmp_path, content, cause):
    with pytest.raises(BadInput, match=f"{cause}.*lcm-tui reads"):
        imported(store, tmp_path / "file", content)
    assert store.value("SELECT count(*) FROM sessions") == 0


def test_a_damaged_line_does_not_shift_what_a_pi_compaction_keeps(store, tmp_path):
    log = lines(pi(version=1)).splitlines(keepends=True)
    log[4] = log[4][:10] + b"\n"
    _, ledger = imported(store, tmp_path / "pi.jsonl", b"".join(log))
    [summary] = view_at(ledger, ledger.head().step).summaries
    assert ledger.message(ledger.entry(summary.last + 1)).prose == "Carry on."


def test_a_codex_output_that_is_an_object_is_read_as_its_text(store, tmp_path):
    output = {"type": "function_call_output", "call_id": "a", "output": {"content": 'say "hi"\n2', "success": True}}
    _, ledger = imported(
        store, tmp_path / "rollout.jsonl", [*codex()[:7], {"type": "response_item", "payload": output}]
    )
    assert said(ledger)[-1] == ("tool", 'say "hi"\n2')


@pytest.mark.parametrize(("words", "window"), [(100, 200_000), (20_000, 1_000_000)])
def test_without_usage_the_window_holds_the_estimated_prompt(store, tmp_path, words, window):
    _, ledger = imported(store, tmp_path / "chat.jsonl", [{"role": "user", "content": "word " * words}] * 12)
    settings = ledger.layout(ledger.head()).settings
    assert settings.window == window
    assert ledger.head().meter.tokens <= settings.limit
