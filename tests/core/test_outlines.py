import io
import json
import random

import pytest

from lcm_tui.core.tokens import text_tokens
from lcm_tui.text.outlines import data, outline, outline_text
from tests.support.sessions import result, session_with

PEOPLE = [{"id": n, "role": ["dev", "ops"][n % 2], **({"tags": ["a"]} if n < 10 else {})} for n in range(40)]
ROWS = [["id", "city", "share"], *([str(n), ["Oslo", "Köln"][n % 2], f"{n}.5" if n else ""] for n in range(40))]
COLUMNS = [
    "id: integer 0 to 39",
    'city: string "Oslo"|"Köln"',
    "share: number 1.5 to 39.5 or empty",
    "Last row: 39 | Köln | 39.5",
]


def lines_of(text, name, budget=400):
    return outline(io.StringIO(text, newline=None), name, budget).text.splitlines()


def table(delimiter=",", newline="\n", quote="", rows=ROWS):
    return newline.join(delimiter.join(quote + cell + quote for cell in row) for row in rows)


@pytest.mark.parametrize("between", ["\n", "\r\n", "\n\n"])
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", ""])
def test_json_lines(between, name):
    assert lines_of(between.join(map(json.dumps, PEOPLE)), name) == [
        "JSON Lines: 40 records, each object.",
        ".id: integer 0 to 39",
        '.role: string "dev"|"ops"',
        ".tags: array of 1 (in 25%)",
        '.tags[]: string "a"',
    ]


def test_records_longer_than_the_head_and_numbers_that_are_none():
    lines = [json.dumps({"score": score, "text": "x" * 70_000}) for score in [float("nan"), 1.5, 2.5]]
    assert lines_of("\n".join(lines), "")[:2] == [
        "JSON Lines: 3 records, each object.",
        ".score: number 1.5 to 2.5 or NaN",
    ]


def test_a_column_is_dropped_only_if_it_has_neither_name_nor_values():
    assert "2 rows of 2 columns" in lines_of("a,b,\n1,2,\n3,4,\n", "a.csv")[0]
    assert "2 rows of 2 columns" in lines_of("a,b\n1,2,\n3,4,\n", "a.csv")[0]
    assert "column 3: integer 5 to 6" in lines_of("a,b,\n1,2,5\n3,4,6\n", "a.csv")


def test_damage_is_located():
    lines = [*map(json.dumps, PEOPLE)]
    assert "the first at line 3" in lines_of("\n".join([*lines[:2], "{oops", *lines[2:]]), "a.jsonl")[0]
    cut = lines_of("[\n" + ",\n".join(lines[:7]) + ',\n{"id"', "a.json")
    assert "beyond line 9" in cut[0] and cut[1].startswith(".[].id: integer 0 to 6")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("block", [64, 101, 1 << 18])
def test_json_gives_one_outline_whatever_the_buffer(monkeypatch, indent, block):
    monkeypatch.setattr(data, "_BLOCK", block)
    assert lines_of(json.dumps({"people": PEOPLE, "note": "x" * 500, "a b": None}, indent=indent), "")[1:6] == [
        ".people: array of 40",
        f'.note: string like "{"x" * 39}…", up to 500 characters',
        '."a b": null',
        ".people[].id: integer 0 to 39",
        '.people[].role: string "dev"|"ops"',
    ]


@pytest.mark.parametrize(
    "text",
    [
        table(),
        table(";"),
        table("\t"),
        table(", "),
        table(quote='"'),
        table(newline="\r\n"),
        table(newline="\n,,\n\n"),
        "sep=;\n" + table(";"),
        "Cities of 2026,,\n\n" + table(),
        "Cities, by share\nExported today\n" + table(),
    ],
)
def test_tables_as_people_save_them(text):
    heading, *columns = lines_of(text, "a.csv")
    assert "40 rows of 3 columns" in heading and columns == COLUMNS


def test_a_table_keeps_doubtful_numbers_as_written_and_counts_odd_rows():
    heading, *columns = lines_of('zip;sum;note\n007;1,5;"two\nlines"\n008;2,5;x\nshort\n', "a.csv")
    assert "3 rows" in heading and "1 row of another width" in heading
    assert columns[:2] == ['zip: string "007"|"008"|"short"', 'sum: string "1,5"|"2,5"']
    assert "40 rows of 3 columns, split by commas, with no header" in lines_of(table(rows=ROWS[1:]), "a.csv")[0]


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("a.py", "class A(B):\n    async def f(\n        self,\n        x,\n    ) -> int:\n        if x(1):\n",
         ["1: class A(B)", "2:   async def f(self, x) -> int"]),
        ("a.ts", "export const f = async (a) => {\n  if (a) {\n}}\nexport interface P {\n  go(n: number): void {\n",
         ["1: export const f = async (a) =>", "4: export interface P", "5:   go(n: number): void"]),
        ("a.go", "type T struct {\n}\nfunc (t *T) Run(n int) error {\n",
         ["1: type T struct", "3: func (t *T) Run(n int) error"]),
        ("a.rs", "impl<T> Show for A<T> {\n    pub fn show(&self) {\n",
         ["1: impl<T> Show for A<T>", "2:   pub fn show(&self)"]),
        ("a.c", "static int add(int a, int b)\n{\n  while (a) {\n  return f(a);\n",
         ["1: static int add(int a, int b)"]),
    ],
)  # fmt: skip
def test_code_gives_its_signatures(name, source, expected):
    assert lines_of(source, name)[1:] == expected


def test_prose_gives_headings_and_sentences_from_the_whole_text():
    text = "\n\n".join(
        f"# Part {n}\n\n" * (n % 100 == 0) + f"The harbour opened gate {n} that\nmorning. Nobody came."
        for n in range(300)
    )
    lines = lines_of(text, "")
    gates = [int(line.split()[5]) for line in lines if line.endswith("that morning.")]
    assert sum("# Part" in line for line in lines) == 3 and gates[0] == 0 and gates[-1] > 250


def test_an_oversized_log_shows_its_ends_and_its_errors(store):
    log = [f"12:00:{n} worker=3 ok" for n in range(5000)]
    log[2500] = "ValueError: bad checksum"
    entry = session_with(store, [result("call", "\n".join(log))], window=16_000).ledger.entry(1)
    for part in [entry.id, "1: 12:00:0 ", "2501: ValueError: bad checksum", "5000: 12:00:4999 "]:
        assert part in entry.stand_in.texts[0]


def test_any_text_gets_an_outline_within_its_budget():
    rng = random.Random(0)
    pieces = [
        "[",
        "{",
        "}",
        "]",
        '"a"',
        ":",
        ",",
        ";",
        "\n",
        "\r",
        "1",
        "1e999",
        " ",
        "def f(",
        "# ",
        "\0",
        "\ud800",
        '"',
    ]
    texts = ["".join(rng.choices(rng.sample(pieces, 5), k=rng.randrange(200))) for _ in range(300)]
    for text in [*texts, "[" * 100_000, '{"a":' * 100_000, "x" * 300_000, "[" + "9" * 5000 + "]", "a " * 100_000]:
        for name in ["", "a.csv", "a.py", "a.md"]:
            budget = rng.choice([50, 400])
            assert 0 < text_tokens(outline(io.StringIO(text, newline=None), name, budget).text) <= budget
    assert outline_text("\ufeff" + table(), 400).kind == "csv"
