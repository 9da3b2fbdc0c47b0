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

from lcm_tui.transcripts import samples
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


@pytest.mark.parametrize("with_another", [False, True])
def test_no_file_has_text_unless_it_is_asked_for_and_then_it_is_masked(cli, tmp_path, private, with_another):
    logs = [private, *[troubled("t", folder="/home/alice").save(tmp_path / "t.jsonl")] * with_another]
    on_screen = [cli.text("report", *logs, "--no-text", *flags) for flags in ([], ["--json"])]
    for text in [*written(cli, tmp_path, *logs).values(), *on_screen]:
        assert "tokens in each of" in text and not re.search(r"(?i)okapi|alice|Zq9|cart|Step 1\.", text)
    files = written(cli, tmp_path, *logs, "--text")
    assert all("okapi" in text and not re.search(r"(?i)alice|Zq9", text) for text in files.values())
    assert re.search("Masked [1-9] secrets?, 1 e-mail address", files["html"])
    assert all(KEY in text for text in written(cli, tmp_path, *logs, "--no-mask").values())


def test_no_cut_leaves_a_piece_of_a_secret(cli, tmp_path):
    logs = []
    for length in range(0, 160, 8):
        work, text = Work(f"w{length}"), f"{'x' * length} postgres://app:Qz7Qz7Qz7Qz7@db"
        work.turn(text)
        work.tool("Bash", f"{text}\n{source('log', 900)}", command=text)
        work.chat(14)
        logs.append(work.save(tmp_path / f"{length}.jsonl"))
    assert not any(":Q" in text or "Qz7" in text for text in written(cli, tmp_path, *logs, "--text").values())


@pytest.mark.parametrize("with_another", [False, True])
@pytest.mark.parametrize("password", ["Quince7", "Quincetreebark", "Quince7tree!"])
def test_a_quote_is_masked_by_what_the_rest_of_its_session_gives_away(cli, tmp_path, password, with_another):
    work = Work()
    work.turn(f"{'x' * 89} {password} is it.")
    work.turn(f"Always log in to staging with {password}")
    work.tool("Bash", f"DB_PASS={password}", command="cat .env")
    work.tool("Bash", source("log", 900), command=f"echo {password} {'and so on ' * 9} | sudo -S make")
    work.chat(14)
    work.compact()
    work.turn(f"No, I told you: always log in to staging with {password}")
    logs = [work.save(tmp_path / "log.jsonl"), *[troubled("t").save(tmp_path / "t.jsonl")] * with_another]
    for text in written(cli, tmp_path, *logs, "--text").values():
        assert "staging with" in text and "Quin" not in text


def test_the_page_strips_colours_and_masks_a_secret_before_it_was_named(cli, tmp_path):
    work = Work()
    work.turn("Try Qz7Qz7Qz7.")
    work.tool("Bash", "\x1b[31mDB_PASS\x1b[0m=Qz7Qz7Qz7", command="grep --color PASS .env")
    page = Page(written(cli, tmp_path, work.save(tmp_path / "log.jsonl"), "--text")["html"]).text
    assert "DB_PASS=[secret]" in page and "Try [secret]." in page and "Qz7" not in page and "[31m" not in page


def test_half_an_emoji_harms_no_file(cli, tmp_path):
    work = Work()
    work.turn("Half HALF of it.")
    (log := tmp_path / "log.jsonl").write_text(work.save(log).read_text().replace("HALF", "\\ud83d"))
    for flag in ("--text", "--no-mask"):
        files = written(cli, tmp_path, log, flag)
        assert all("Half \ufffd of it" in text for text in files.values())


@pytest.mark.parametrize("with_another", [False, True])
def test_transcript_text_stays_text(cli, tmp_path, with_another):
    work = Work(folder=f"/srv/`a|{HOSTILE.replace('/', '')}`", model=f'"><img src=x> {SONNET}')
    work.turn(HOSTILE)
    work.tool("Bash", f"{HOSTILE}\n{source('log', 900)}", command=f"echo `{HOSTILE}`")
    work.chat(14)
    work.compact(HOSTILE)
    logs = [work.save(tmp_path / "log.jsonl"), *[troubled("t").save(tmp_path / "t.jsonl")] * with_another]
    files = written(cli, tmp_path, *logs, "--text")
    for page in (Page(files["html"]), Page(MarkdownIt("gfm-like").render(files["markdown"]))):
        assert not {"script", "img", "link", "iframe"} & {tag for tag, _ in page.tags}
        assert not any("example" in link for link in page.values("href"))
        assert "[link](http://a.example)" in page.text and "\x1b" not in page.text
    assert not re.search("[^`]@boss", re.sub("`.*`", "", files["markdown"]))


@pytest.mark.parametrize("strategy", ["lcm", "flat"])
def test_the_dag_opens_down_to_every_message(cli, store, tmp_path, strategy):
    session = replayed(store, turns(45), window=4000, strategy=strategy)
    page = Page(written(cli, tmp_path, session.id)["html"])
    ids = page.values("id")
    summaries = {node["id"] for node in cli.json("dag", session.id)["summaries"]}
    assert len(summaries) > 8 and len(ids) == len(set(ids))
    assert set(ids) >= summaries | {f"m{position}" for position in range(1, 181)}
    assert {link[1:] for link in page.values("href")} <= set(ids)


@pytest.mark.parametrize("flags", [[], ["--text"]])
def test_a_finding_leads_to_its_call_the_chart_and_the_graph_or_to_its_session(cli, tmp_path, flags):
    work = troubled("a")
    work.compact("So far.")
    logs = [work.save(tmp_path / "a.jsonl"), troubled("b").save(tmp_path / "b.jsonl")]
    miss = next(each for each in cli.json("report", logs[0])["findings"] if each["kind"] == "cache_miss")
    call = next(each["call"] for each in cli.json("calls", logs[0]) if each["step"] == miss["step"])
    for named, expected in [(logs[:1], {f"call{call}", "c1", "g1", "f1"}), (logs, {"s1", "s2"})]:
        page = Page(written(cli, tmp_path, *named, *flags)["html"])
        assert expected <= {link[1:] for link in page.values("href")} <= set(page.values("id"))


def test_corrections_lead_the_page_and_link_to_what_was_said_but_keep_its_words(cli, tmp_path):
    demo = samples.demo_path()
    told = next(each for each in cli.json("corrections", demo)["corrections"] if each["verdict"] == "in_prompt")
    files = written(cli, tmp_path, demo)
    page = Page(files["html"])
    assert page.text.index("It had been told") < page.text.rindex("The bill")
    assert f"#m{told['told'][0]['message']}" in page.values("href")
    assert not any(re.search("(?i)migration|webhook|provider", text) for text in files.values())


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
  // The sandbox allows the page no scripts.
  const frame = Object.assign(document.createElement("iframe"), {src: name + ".html", width, height: 640});
  frame.sandbox = "allow-same-origin";
  document.body.append(frame);
  frame.onload = () => {
    const page = frame.contentDocument, link = page.querySelector(".card a");
    const target = page.querySelector(link.hash), wasShown = target.checkVisibility();
    const leads = page.querySelector(".card .advice").getBoundingClientRect().top < 640;
    link.focus();
    page.activeElement.click();
    const opens = !wasShown && target.checkVisibility();
    page.querySelectorAll("details").forEach(each => each.open = true);
    results.push({
      title: page.title.slice(-7), leads, opens,
      overflow: Math.max(...[...page.querySelectorAll("html, .table")].map(box => box.scrollWidth - box.clientWidth)),
      loaded: frame.contentWindow.performance.getEntriesByType("resource").length,
      background: getComputedStyle(page.body).backgroundColor,
    });
    document.title = JSON.stringify(results);
  };
}
</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_page_fits_a_phone_and_a_laptop_in_a_browser(cli, tmp_path, private):
    cli.text("report", private, "--html", tmp_path / "one.html", "--text")
    cli.text("report", private, troubled("t").save(tmp_path / "t.jsonl"), "--html", tmp_path / "all.html", "--text")
    (probe := tmp_path / "probe.html").write_text(PROBE)
    flags = [
        "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files",
        f"--user-data-dir={Path.home()}",
        "--blink-settings=preferredColorScheme=0", "--dump-dom",
    ]  # fmt: skip
    dom = subprocess.run([CHROMIUM, *flags, probe.as_uri()], capture_output=True, text=True, timeout=300).stdout
    results = json.loads(Page(re.search("<title>.*?</title>", dom)[0]).text)
    expected = {"title": "lcm-tui", "leads": True, "opens": True, "overflow": 0, "loaded": 0}
    assert results == [expected | {"background": "rgb(20, 22, 29)"}] * 4


def test_markdown_sums_up_the_days_that_it_does_not_list(cli, tmp_path):
    work = Work()
    for _ in range(16):
        work.turn("Go on.")
        work.time += 86_400
    assert "| 2 earlier days |" in cli.text("report", work.save(tmp_path / "long.jsonl"), "--markdown", "-")


def test_a_cost_that_is_unknown_is_named_as_the_cost(cli, tmp_path):
    work = Work(model="no-such-model")
    work.turn("Go on.")
    assert " · cost unknown · " in cli.text("report", work.save(tmp_path / "log.jsonl"), "--markdown", "-")
