import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from lcm_tui.present.report.privacy import mask
from tests.support.costs import SONNET, Work, source, troubled
from tests.support.sessions import replayed, turns

KEY = "sk-ant-" + "api03-" + "Zq9" * 20
HOSTILE = "</pre></title><script>document.title='run'</script><img src=x> [link](http://a.example) \x1b[2J @boss"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture
def private(tmp_path):
    """A log with secrets, markup and a word of its own wherever a report quotes it."""
    work = Work(folder="/home/alice/okapi")
    work.turn(f"Look in /home/alice for okapi {'and so on ' * 6} with {KEY} now. {HOSTILE}")
    work.turn(f"Never send okapi mail to alice@corp.example with {KEY}. Never write {HOSTILE} here.")
    work.tool("Bash", f"{KEY} okapi\n" + source("log", 900), command=f"curl -H 'x: {KEY}' okapi /home/alice/<b>")
    work.chat(14)
    work.compact(f"Goal: okapi work for alice@corp.example in /home/alice. {HOSTILE}")
    work.chat(1)
    return work.save(tmp_path / "okapi.jsonl")


def written(cli, tmp_path, *arguments):
    paths = {name: tmp_path / f"out.{name}" for name in ("html", "markdown", "sqlite")}
    cli.text("report", *arguments, *(part for name, path in paths.items() for part in (f"--{name}", path)))
    return {name: path.read_bytes().decode(errors="replace") for name, path in paths.items()}


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


@pytest.mark.parametrize(
    "secret",
    [
        KEY,
        "sk-proj-" + "aB3" * 16,
        "AKIA" + "ABCD1234" * 2,
        "ghp_" + "a1B" * 12,
        "github_pat_" + "11AB_" * 12,
        "xoxb-" + "1234-5678-abcdef",
        "AIza" + "Sy3" * 12,
        "eyJhbGciOi.eyJzdWIiOi.c2lnbmF0dXJl",
        "bob.smith+x@mail.example.org",
        "-----BEGIN RSA PRIVATE KEY-----\nMIIEow\nIBAAKC\n-----END RSA PRIVATE KEY-----",
    ],
)
@pytest.mark.parametrize("setting", ["use {} now", '{{"a":"{}"}}', "x" * 390 + "/{}", "鍵は {}、"])
def test_a_secret_is_masked_whole(secret, setting):
    assert mask(setting.format(secret)) in (setting.format("[secret]"), setting.format("[e-mail]"))


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("/Users/bob/src and /home/bob", "~/src and ~"),
        (r"C:\Users\Bob Smith\src", r"~\src"),
        ("~/.claude/projects/-Users-bob-src/a.jsonl", "~/.claude/projects/-~-src/a.jsonl"),
        ("postgres://app:hunter2@db/shop", "postgres://app:[secret]@db/shop"),
        ("DB_PASSWORD=hunter ok", "DB_PASSWORD=[secret] ok"),
        ('"api_key": "opensesame"', '"api_key": "[secret]"'),
        ("Authorization: Bearer 0a1b2c3d4e5f", "Authorization: Bearer [secret]"),
        ("curl -s -u admin:hunter2 x.test", "curl -s -u admin:[secret] x.test"),
        ("-H 'Cookie: a=1f2e; sid=9d8c' x.test", "-H 'Cookie: [secret]' x.test"),
        ("docker run -u 1000:1000", "docker run -u 1000:1000"),
        *(
            (text, text)
            for text in ["token = self.next_token", "max_tokens=100000", "task-runner-config", "npm i a@1.2.3"]
        ),
    ],
)
def test_masking_leaves_the_rest(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize("with_another", [False, True])
def test_every_file_is_masked_by_default_and_no_text_leaves_only_numbers(cli, tmp_path, private, with_another):
    logs = [private, *[troubled("t").save(tmp_path / "t.jsonl")] * with_another]
    for text in written(cli, tmp_path, *logs).values():
        assert "okapi" in text and not re.search(r"(?i)alice|Zq9", text)
    for text in [
        *written(cli, tmp_path, *logs, "--no-text").values(),
        cli.text("report", *logs, "--no-text", "--json"),
    ]:
        assert "paid again" in text or "tokens" in text
        assert not re.search(r"(?i)okapi|alice|Zq9|cart|Step 1\.", text)
    assert all(KEY in text for text in written(cli, tmp_path, *logs, "--no-mask").values())


@pytest.mark.parametrize("with_another", [False, True])
def test_transcript_text_stays_text(cli, tmp_path, with_another):
    work = Work(folder=f"/srv/`a|{HOSTILE.replace('/', '')}`", model=f'"><img src=x> {SONNET}')
    work.turn(HOSTILE)
    work.tool("Bash", f"{HOSTILE}\n{source('log', 900)}", command=f"echo `{HOSTILE}`")
    work.chat(14)
    work.compact(HOSTILE)
    logs = [work.save(tmp_path / "log.jsonl"), *[troubled("t").save(tmp_path / "t.jsonl")] * with_another]
    files = written(cli, tmp_path, *logs)
    for page in (Page(files["html"]), Page(MarkdownIt("gfm-like").render(files["markdown"]))):
        assert not {"script", "img", "link", "iframe"} & {tag for tag, _ in page.tags}
        assert not any("example" in link for link in page.values("href"))
        assert "[link](http://a.example)" in page.text and "\x1b" not in page.text
    assert "best effort" in files["html"] and not re.search("[^`]@boss", re.sub("`.*`", "", files["markdown"]))


@pytest.mark.parametrize("strategy", ["lcm", "flat"])
def test_the_dag_opens_down_to_every_message(cli, store, tmp_path, strategy):
    session = replayed(store, turns(45), window=4000, strategy=strategy)
    page = Page(written(cli, tmp_path, session.id)["html"])
    ids = page.values("id")
    summaries = {node["id"] for node in cli.json("dag", session.id)["summaries"]}
    assert len(summaries) > 8 and len(ids) == len(set(ids))
    assert set(ids) >= summaries | {f"m{position}" for position in range(1, 181)}
    assert {link[1:] for link in page.values("href")} <= set(ids)


def test_the_tables_add_up(cli, tmp_path):
    logs = [troubled(name).save(tmp_path / f"{name}.jsonl") for name in "ab"]
    written(cli, tmp_path, *logs)
    written(cli, tmp_path, *logs)
    report = cli.json("report", *logs)
    with closing(sqlite3.connect(tmp_path / "out.sqlite")) as db:
        for table in ("sessions", "calls"):
            assert db.execute(f"SELECT sum(cost) FROM {table}").fetchone()[0] == pytest.approx(report["cost"])
        assert db.execute("SELECT count(*) FROM findings JOIN sessions USING (session)").fetchone()[0] == len(
            report["findings"]
        )


def test_a_slip_overwrites_neither_a_session_nor_the_store(cli, store, tmp_path, private):
    before = private.read_bytes()
    assert "not overwritten" in cli.failure("report", "--html", private)
    assert "not overwritten" in cli.failure("report", private, "--sqlite", store.path)
    assert "There is no folder" in cli.failure("report", private, "--markdown", tmp_path / "no" / "a.md")
    assert private.read_bytes() == before and cli.json("verify")["ok"]


PROBE = """<body><script>
const results = [];
for (const [name, width] of [["one", 360], ["one", 1280], ["all", 360], ["all", 1280]]) {
  const frame = Object.assign(document.createElement("iframe"), {src: name + ".html", width});
  document.body.append(frame);
  frame.onload = () => {
    const page = frame.contentDocument, message = page.querySelector("#m2 pre");
    const wasShown = message?.checkVisibility();
    page.querySelectorAll("details").forEach(each => each.open = true);
    results.push({
      title: page.title, wasShown, isShown: message?.checkVisibility(),
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      loaded: frame.contentWindow.performance.getEntriesByType("resource").length,
      background: getComputedStyle(page.body).backgroundColor,
    });
    document.title = JSON.stringify(results);
  };
}
</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_page_fits_a_phone_and_a_laptop_in_a_browser(cli, tmp_path, private):
    cli.text("report", private, "--html", tmp_path / "one.html")
    cli.text("report", private, troubled("t").save(tmp_path / "t.jsonl"), "--html", tmp_path / "all.html")
    (probe := tmp_path / "probe.html").write_text(PROBE)
    flags = [
        "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files",
        f"--user-data-dir={Path.home()}",
        "--blink-settings=preferredColorScheme=0", "--dump-dom",
    ]  # fmt: skip
    dom = subprocess.run([CHROMIUM, *flags, probe.as_uri()], capture_output=True, text=True, timeout=300).stdout
    results = json.loads(Page(re.search("<title>.*?</title>", dom)[0]).text)
    assert [(each["overflow"], each["loaded"], each["background"]) for each in results] == [
        (0, 0, "rgb(20, 22, 29)")
    ] * 4
    assert all(each["title"].endswith("lcm-tui") for each in results)
    assert [(each["wasShown"], each["isShown"]) for each in results if "isShown" in each] == [(False, True)] * 2


def test_markdown_sums_up_the_days_that_it_does_not_list(cli, tmp_path):
    work = Work()
    for _ in range(33):
        work.turn("Go on.")
        work.time += 86_400
    assert "| 2 earlier days |" in cli.text("report", work.save(tmp_path / "long.jsonl"), "--markdown", "-")


def test_a_cost_that_is_unknown_is_named_as_the_cost(cli, tmp_path):
    work = Work(model="no-such-model")
    work.turn("Go on.")
    assert " · cost unknown (" in cli.text("report", work.save(tmp_path / "log.jsonl"), "--markdown", "-")
