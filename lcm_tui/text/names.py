"""Exact names in text: file names, paths, and snake_case or CamelCase identifiers.

Text is split into chunks by byte tables, and only chunks not seen before meet a regular expression, so the cost is
linear and mostly paid in C.
"""

import re
import string
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain, filterfalse

from lcm_tui.core.strings import from_bytes, regex, to_bytes
from lcm_tui.core.tokens import text_tokens

SHORTEST_IDENTIFIER = 6
_LONGEST_NAME = 80
_LONGEST_PATH = 300
_REMEMBERED_CHUNKS = 150_000

_EXTENSIONS = """astro bash bat bazel bib bin c cc cfg cjs clj cmake conf cpp cs csproj css csv cts cu cxx dart db diff
dll doc docx ejs erb erl ex exe exs gif go golden gql gradle graphql groovy gz h hbs hcl hpp hs htm html ico ini ipynb
j2 jar java jinja jl jpeg jpg js json json5 jsonc jsonl jsx kt kts less lock log lua md mdc mdx mjs mk ml mod mp3 mp4
mts ndjson nim nix npy parquet patch pdf pem php pkl pl plist png pptx proto ps1 py pyc pyi pyx rb rs rst sass scala
scss sh sln snap sol sql sqlite sum svelte svg swift tar tcss tex tf tgz tmpl toml tpl ts tsv tsx txt vim vue wasm wav
webp whl xls xlsx xml yaml yml zig zip zsh"""
_IS_EXTENSION = frozenset(_EXTENSIONS.split()).__contains__
_BARE_FILE = regex(
    r"(?:Make|Docker|Gem|Rake|Just|Proc|Jenkins)file|\.(?:[a-z]+(?:ignore|rc)|env|gitattributes|editorconfig)"
)
_LIBRARY_FOLDER = regex(r"(?:^|/)(?:node_modules|site-packages|dist-packages|\.venv|\.cargo|pkg/mod)/")
_WELL_KNOWN = """Node.js Next.js Vue.js React.js JavaScript TypeScript GitHub GitLab OpenAI PostgreSQL SQLite NodeJS
iPhone VSCode OAuth OAuth2 GraphQL WebSocket node_modules __init__ __name__ __main__ __dirname __filename __pycache__
setTimeout clearTimeout setInterval clearInterval parseInt parseFloat RegExp ReturnType AbortController AbortSignal
Uint8Array ArrayBuffer readFileSync writeFileSync appendFileSync existsSync mkdirSync readdirSync statSync unlinkSync
execSync spawnSync fileURLToPath beforeEach afterEach beforeAll afterAll useState useEffect ValueError TypeError
KeyError IndexError AttributeError RuntimeError AssertionError ImportError ModuleNotFoundError SyntaxError OSError
FileNotFoundError NotImplementedError StopIteration NameError NoneType TestCase HashMap ArrayList
file_path old_string new_string replace_all oldText newText max_output_tokens yield_time_ms exec_command
tool_use_error indexOf"""
_IS_WELL_KNOWN = frozenset(_WELL_KNOWN.split()).__contains__
# Latin, Greek and Cyrillic. Scripts written without spaces would glue their words to a name.
_LETTER = "0-9A-Za-z_\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f"
_PIECE = regex(f"[{_LETTER}./~@-]+\\(?")
_WORD = regex(f"[{_LETTER}]+")
_JOINED = regex(r"[^_]_+[^_]|[a-z][0-9]*[A-Z]|[A-Z]{2}[a-z]{2}")
_SYLLABLE = regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_PLAIN = re.compile(rb"-*+(?:[A-Za-z][a-z]*+(?<!file)|[A-Z]++|[0-9]*+)[.(-]*+").fullmatch
_KEPT = (string.ascii_letters + string.digits + "_./~@-(").encode()
_SEPARATORS = bytes(byte if byte in _KEPT or byte > 127 else 32 for byte in range(256))


def names_in(text: str) -> list[str]:
    """File names, without their folders, and identifiers; each once, in order of appearance."""
    return _collect(text, _NAMES)


def paths_in(text: str) -> list[str]:
    """Files as they are written, with their folders if they have any; each once, in order of appearance."""
    return _collect(text, _PATHS)


def names_and_paths_in(text: str) -> list[str]:
    """As `names_in`, but a file keeps its folders."""
    return _collect(text, _NAMES_AND_PATHS)


def own_names_in(text: str) -> list[str]:
    """As `names_in`, less well-known libraries and products."""
    return _collect(text, _OWN_NAMES)


def is_library_path(path: str) -> bool:
    return _LIBRARY_FOLDER.search(path) is not None


def frequent_names(text: str, budget: int, besides: str = "") -> list[str]:
    """The names that occur most for their length, within `budget` tokens, but none that `besides` has."""
    counts, known = Counter(_occurrences(text, _NAMES)), set(names_in(besides))
    costs = {name: text_tokens(name) for name in counts if name not in known}
    ranked = sorted(costs, key=lambda name: -counts[name] / (costs[name] + 1))
    return ranked[: bisect_right(list(accumulate(map(costs.__getitem__, ranked))), budget)]


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def folder_of(path: str) -> str:
    """With its closing slash."""
    return path[: path.rfind("/") + 1]


def is_file(name: str) -> bool:
    """Whether something that this module found is a file rather than an identifier."""
    return "." in name or "/" in name or _BARE_FILE.fullmatch(name) is not None


class _Chunks(dict[bytes, tuple[str, ...]]):
    """What each chunk holds, worked out on first sight."""

    def __init__(self, scan: Callable[[str], Iterable[str]]) -> None:
        self._scan = scan

    def __missing__(self, chunk: bytes) -> tuple[str, ...]:
        if len(self) > _REMEMBERED_CHUNKS:
            self.clear()
        found = () if _PLAIN(chunk) else tuple(self._scan(from_bytes(chunk)))
        if len(chunk) <= _LONGEST_PATH:
            self[chunk] = found
        return found


_NAMES_AND_PATHS = _Chunks(lambda chunk: _scan(chunk))
_NAMES = _Chunks(lambda chunk: map(base_name, _scan(chunk)))
_PATHS = _Chunks(lambda chunk: filter(is_file, _scan(chunk)))
_OWN_NAMES = _Chunks(lambda chunk: _own(chunk))


def _collect(text: str, chunks: _Chunks) -> list[str]:
    return list(dict.fromkeys(_occurrences(text, chunks)))


def _occurrences(text: str, chunks: _Chunks) -> Iterator[str]:
    # A written-out "\n" must not join the name after it, and "(" stays to tell response.json() from a file.
    data = to_bytes(text).replace(b"\\n", b" ").translate(_SEPARATORS).replace(b"(", b"( ")
    return chain.from_iterable(filter(None, map(chunks.__getitem__, data.split())))


def _scan(chunk: str) -> list[str]:
    found: list[str] = []
    for piece in _PIECE.findall(chunk):
        path = piece.rstrip(".-").lstrip("-@")
        folder, _, name = path.rpartition("/")
        names_file = _is_file_name(name)
        if names_file:
            is_local = len(path) <= _LONGEST_PATH and "//" not in path and "..." not in folder
            found.append(path if is_local else name)
        found += filter(_is_identifier, _WORD.findall(folder if names_file else path))
    return found


def _own(chunk: str) -> Iterator[str]:
    names = () if is_library_path(chunk) or chunk.startswith("//") else map(base_name, _scan(chunk))
    return filterfalse(_IS_WELL_KNOWN, names)


def _is_file_name(name: str) -> bool:
    stem, _, extension = name.rpartition(".")
    if stem and _IS_EXTENSION(extension):
        return len(name) <= _LONGEST_NAME and ".." not in name and not stem.endswith(("self", "this"))
    return _BARE_FILE.fullmatch(name) is not None


def _is_identifier(word: str) -> bool:
    if not SHORTEST_IDENTIFIER <= len(word) <= _LONGEST_NAME or word[0].isdigit() or not _JOINED.search(word):
        return False
    # Keys, hashes and base64 change between cases and digits far more often than words do.
    syllables = len(_SYLLABLE.findall(word))
    return syllables < 6 or len(word) > 2.7 * syllables
