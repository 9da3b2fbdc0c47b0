import pytest

from lcm_tui.text.names import frequent_names, is_file, names_and_paths_in, names_in, paths_in


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Edit src/net/retry.py.", ["retry.py"]),
        ("max_retries, RetryPolicy, parseURL, HTTPServer", ["max_retries", "RetryPolicy", "parseURL", "HTTPServer"]),
        ("self.pool.get_socket(MAX_WAIT)", ["get_socket", "MAX_WAIT"]),
        ("my_app/test_io.py:12: get_socket get_socket", ["test_io.py", "my_app", "get_socket"]),
        ("a_b, isOk, Plain words, e.g. 1.5 or example.com", []),
        ("response.json() and console.log(x), but package.json", ["package.json"]),
        ("Makefile .gitignore app.test.tsx", ["Makefile", ".gitignore", "app.test.tsx"]),
        ("修改load_config函数 12→données.csv", ["load_config", "données.csv"]),
        (r"C:\work\Main.java" + ' "one\\nread_line"', ["Main.java", "read_line"]),
        ("toolu_01A9bXk3Lm2PqR7sTv4WzY8c aGVsbG8gd29ybGQxMjM0NTY3", []),
        ("nul\0load_config\ud800", ["load_config"]),
    ],
)
def test_names_are_found_once_and_in_order(text, names):
    assert names_in(text) == names


def test_paths_keep_their_folders_but_not_a_host():
    text = "cat ./src/a.py ~/notes.md /etc/app.conf load_config https://example.com/docs/index.html"
    assert paths_in(text) == ["./src/a.py", "~/notes.md", "/etc/app.conf", "index.html"]
    assert [name for name in names_and_paths_in(text) if not is_file(name)] == ["load_config"]


@pytest.mark.parametrize("unit", ["a", "a_", "aB", "a/", "a.", "_", "-", "A"])
def test_an_endless_word_is_no_name(unit):
    assert names_in(unit * 100_000) == []


def test_the_most_frequent_names_fill_a_budget():
    text = "rare_name " + "open_file close_file " * 3 + "close_file known_name known_name"
    assert frequent_names(text, 100, besides="known_name") == ["close_file", "open_file", "rare_name"]
    assert frequent_names(text, 5) == ["close_file"]
