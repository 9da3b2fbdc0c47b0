"""Takes secrets, e-mail addresses and home folders out of text, as far as patterns can find them.

The maintained scanners are native programs of 17 to 29 MB, and are made to find providers' keys in repositories. Most
secrets in a session are plain passwords, which only the name or the command beside them gives away.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from lcm_tui.core.strings import regex

SECRET, ADDRESS = "[secret]", "[e-mail]"
Place = tuple[int, int]

_QUOTED = r"""\\?(?P<quote>\"{3}|["'`])(?P<value>(?:(?!\\?(?P=quote))[^\n]){1,400})"""
"""It may lack its closing quote, since a text can have been cut."""
_VALUE = rf"""(?:{_QUOTED}|(?P<bare>[^\s"'`\\]{{1,400}}))"""
_NAME_PART_STARTS = r"(?-i:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_GIVEN = r"""\\?["']?(?: ?[:=] ?| is )\\?["']?"""

# Each marks the secret as `value` or `bare`. With it is a piece without which it cannot match, to save time.
_BY_CONTEXT = [
    (cue, re.compile(pattern, re.IGNORECASE | re.DOTALL * (cue == "private key")))
    for cue, pattern in [
        ("private key", r"(?P<value>-{0,5}BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY.*?(?:END [A-Z ]{0,50}-*|\Z))"),
        ("://", r"://[^\s:/@]{0,100}:(?!\d+[/?\s])(?P<value>[^\s\"'`]{1,300})@(?=[\w\[$])"),
        ("://", r"://[\w.%-]{0,100}:(?!\d+\b)(?P<value>[^\s\"'`@…]{1,300})(?:…|\Z)"),  # Cut before its @.
        ("://", r"://(?P<value>[\w-]{20,200})@"),
        ("@tcp(", r"\w:(?P<value>[^\s:]{1,100})@tcp\("),
        ("hooks", r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/(?P<value>[\w/-]{10,})"),
        ("curl", r"""\bcurl\b[^\n]{0,300}? (?:-u ?|--user[ =])\\?["']?[^\s:"']{0,100}:(?P<value>[^\s"'\\]+)"""),
        ("cookie", r"""\bcookie\\?["']?: ?\\?["']?(?P<value>[\w.-]{1,100}=(?!\$)[^\n"'\\]+)"""),
        ("authorization", r"""authorization\\?["']?\]?\s?[:=,]\s?\\?["']?\w{3,10} (?P<value>[\w.~+/=-]{6,})"""),
        ("bearer", r"\bbearer (?=[\w.~+/=-]{0,200}\d)(?P<value>[\w.~+/=-]{8,})"),
        (" -p", rf"\b(?:mysql|mariadb)[\w-]{{0,12}} (?:[^\n|;&]{{0,300}}? )?(?-i:-p){_VALUE}"),
        (" -p", rf"\b(?:sshpass|mongo\w{{0,8}}|sqlcmd|login)\b[^\n|;&]{{0,200}}? -p ?{_VALUE}"),
        ("redis-cli", rf"\bredis-cli\b[^\n|;&]{{0,200}}? (?:-a|auth) {_VALUE}"),
        ("identified", rf"\bidentified (?:with \w+ )?by {_QUOTED}"),
        ("password ", rf"\b(?:with|encrypted|login|(?:user|role) \S{{1,60}}) password (?='){_QUOTED}"),
        ("password is", rf"\bpassword is {_QUOTED}"),
        ("machine ", r"\bmachine \S+\s+login \S+\s+password (?P<value>\S+)"),
        (":", r"(?<![\w.*:/-])[\w.*-]{1,100}:(?:\d{4,5}|\*):(?!\d+:)[\w.*-]{1,64}:[\w.*@-]{1,64}:(?P<value>[^\s\"']+)"),
        ("(", rf"""(?:auth|login|connect|credential|\bpdo)\w{{0,14}}\s?=?\s?\((?:[^()\n]{{0,200}},)?\s?"""
              rf"""["'][^"'\n]{{1,100}}["'],\s?{_QUOTED}(?=\\?["']\))"""),
        ("echo ", rf"\b(?:echo|printf) (?:-n )?(?:[\"']?\w+:(?=.{{1,400}}chpasswd))?{_VALUE}"
                  r"(?=[\"']? ?\|[^\n|]{0,200}(?:(?-i:-S)\b|passwd|password-stdin))"),
        ("htpasswd", rf"\bhtpasswd -\w*b\w* \S+ \S+ {_VALUE}"),
        ("ldap", rf"\bldap\w+ [^\n|;&]{{0,200}}?(?-i:-w) {_VALUE}"),
        (" -p ", rf"\b(?:(?:un)?zip|mosquitto_\w+) [^\n|;&]{{0,200}}?(?-i:-P) {_VALUE}"),
        ("snmp", rf"\bsnmp\w+ [^\n|;&]{{0,200}}?(?-i:-[cAX]) {_VALUE}"),
        ("%", r"""(?-i: -U) ?["']?[\w.\\/@-]{1,100}%(?P<value>[^\s"']+)"""),
        ("@", r"""\b(?:sqlplus|expdp|impdp|rman)\b[^\n|;&]{0,100}? ["']?\w{1,60}/(?P<value>[^\s@]{1,100})@"""),
        ("rabbitmqctl", rf"\brabbitmqctl (?:add_user|change_password) \S+ {_VALUE}"),
        ("securestring", rf"\bconvertto-securestring (?:-string )?{_QUOTED}"),
        ("hash", rf"\b(?:bcrypt\.hash\w{{0,4}}|\w{{0,12}}password_hash|hash_?password)\(b?{_QUOTED}"),
        ("pass", rf"(?:-pass(?:in|out)? pass:|(?-i:\bENV [A-Z_]{{0,40}}PASS(?:WORD)? )|\brequirepass ){_VALUE}"),
        *((word, rf"{_NAME_PART_STARTS}t?{word}(?:[_ -]?(?:code|number))?{_GIVEN}"
                 r"(?P<value>\d{3,12}(?:-\d{3,12}){0,3})\b(?!\.\d)") for word in ("pin", "puk", "otp", "cvv", "cvc")),
        *((word, rf"{word}{rest}{_GIVEN}(?P<value>(?:[a-z]{{3,8}} ){{11,23}}[a-z]{{3,8}})")
          for word, rest in [("mnemonic", ""), ("seed", "[_ ]?(?:phrase|words)"), ("recovery", "[_ ]?phrase")]),
        ("secret set", rf"\bsecret set \w+ (?:--body|-b) {_VALUE}"),
        (" ", r"\b(?:pass(?:word|phrase)|key|token|secret)(?: for \S{1,40}(?: \w{1,20})?)? (?:is|was):? [\"'`]?"
                 r"(?=\S{0,100}[\d!@#%^&])(?P<value>[^\s\"'`]{5,100}[^\s\"'`.,])"),
    ]
]  # fmt: skip
"""A login in a URL, on a command line, in SQL, in `.netrc`, in `.pgpass` or in a sentence; a PIN; a wallet's words."""

_BY_SHAPE = regex(
    r"""(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:
        (?:sk-|[sr]k_(?:live|test)_|whsec_|github_pat_|gh[pousr]_|glpat-|glsa_|hf_|npm_|gsk_|xai-|r8_|pplx-|dop_v1_
          |shp(?:at|ss)_|lin_api_|sntry[su]_|dckr_pat_|sb_secret_|hvs\.|AIza|GOCSPX-|ya29\.|xox[a-z]-|xapp-|pypi-|SG\.)
        (?=[\w-]{0,200}\d)[\w-]{12,}(?:\.[\w-]{12,})*
      | (?:AKIA|ASIA)[A-Z0-9]{16} | (?:dapi|SK|key-)[0-9a-f]{32} | \d{8,10}:AA[\w-]{30,}
      | eyJ[\w-]{6,}(?:\.[\w-]{6,}){1,2} | \$(?:2[aby]|[156]|apr1|argon2id?)\$[\w$./=,+]{20,}
    )""",
    re.VERBOSE | re.ASCII,
)
_LONG_WORD = regex(r"(?<![\w+/-])[\w+/-]{24,}={0,2}", re.ASCII)
_PUBLIC_ID = regex(r"(?:srv)?toolu_|msg_|req_|call_|chatcmpl-|sha\d+-")
_CAPITALIZED = regex("[A-Z][a-z]{2,}")
_RANDOM_ENOUGH = 0.42
"""The share of neighbours that differ in being upper case, lower case or a digit: 0.6 in a key, 0.3 in camelCase."""

_NAMED = regex(
    rf"""(?<![\w.-])(?P<name>[\w.-]{{0,60}}?(?:pass|pw|psk|secret|token|key|cred|auth|salt|sig|pepper|otp|code)
        [\w.-]{{0,40}})
    (?P<sign>\\?["']?\]?(?::\ ?(?:&?str|string)\??)?[ \t]{{0,40}}
        (?::=|=>|[=!]==?(?=\ ?["'])|[:=](?![:=])(?:\*\*(?=\ ))?)[ \t]{{0,40}}(?:[bfr](?=["']))?
      | \\?["']?\s{{1,40}}value(?::\ |=) | `?\ {{1,40}}\|\ +(?=\S+\ +\|)
      | \\?["'],\ ?(?=\\?["'][^"'\n]*["']\)) | \ (?:\|\||\?\?)\ | \((?=\\?["']) | > | \ )
    (?={_VALUE})""",
    re.IGNORECASE | re.VERBOSE,
)
"""A name and what it is given: in a shell, in settings, in code, in XML, in a table or as a flag."""
_NAME_PARTS = regex(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD = regex(r"\b(?:\w*pass(?:word|wd|phrase|code)|(?:db|pg|ssh|key|store|require)?pass|pwd?|psk)\b")
_KEY = regex(
    r"\b(?:\w*(?:secret|token)|creds|credentials?|salt|pepper|totp(?: seed)?$|(?:recovery|backup|access|unlock) ?codes?"
    r"|(?:api|access|secret|private|signing|encryption|master|license|account|auth|app|client|service|admin) ?key)\b"
)
_PERHAPS_KEY = regex(r"\b(?:key|auth|sig|signature)\b")
_NOT_THE_SECRET = regex(
    r"\b(?:file|path|dir|ur[li]|name|type|count|len|length|limit|size|id|env|var|field|header|prefix|endpoint|ttl|at"
    r"|expiry|label|error|rate|policy|budget|usage|re|regex|pattern|prompt|hint|placeholder)$|^(?:max|min|is|has) "
)
_PLACEHOLDER = regex(r"\$[A-Z_{(]|\$[a-z_]+$|[{<\[(]|%[s(]|\*+$|\.\.\.|(?i:true|false|null|none|nil|yes|no)\b")
_CODE = regex(r"[&*!-]?[A-Za-z_$]\w*(?:[(\[<]|(?:\??\.|::|->)[A-Za-z_])|[A-Za-z_?!&*-]+$|[\d_.]{1,7}$")
_TYPE_OR_PROSE = regex(r"(?i).*(?:pass|pwd|secret|str)|text|varchar|required|optional|undefined|await|.{0,5}$")

_MAIL = regex(r"(?<![\w.%+-])(?!git@)[\w.%+-]{1,64}@(?!\d+x\.)[\w-]{1,63}(?:\.[\w-]{1,63}){0,6}\.[^\W\d_]{2,24}")
_HOME = regex(
    r"""(?:(?:/mnt)?/[a-z](?=/Users/)|/var(?=/home/)|(?<![\w.]))(?:/(?:home|Users)/[^\s/\\"'`:;,)<>]+|/root(?![\w.-]))
    |\b[A-Za-z]:(?:\\+|/)Users(?:\\+|/)(?:[^\s/\\"'`]+(?:\ [^\s/\\"'`]+){1,2}(?=[\\/])|[^\s/\\"'`]+)""",
    re.VERBOSE,
)
_HOME_IN_A_NAME = regex(r"(?<![^\s/\\\"'`])(?:[A-Z]-)?-{1,2}(?:home|Users)-[^\s/\\-]+")
"""Agents name a project's folder of logs by its path, with dashes."""
_DISTINCT = regex(r"(?=.*[A-Za-z])(?=.*[\d!@#%^&*]).{6,}|.{10,}")
"""A secret that is unlikely to be an ordinary word or number as well."""


class Masker:
    """A secret that it has once found is also masked where it stands alone, so `learn` all texts first."""

    def __init__(self) -> None:
        self.secrets: set[str] = set()
        self.addresses: set[str] = set()
        self._followed: set[str] = set()
        self._places = lru_cache(maxsize=None)(_places_by_context)
        home = str(Path.home())  # It may be anywhere, unlike the usual ones.
        forms = [(home, "~"), (re.sub(r"[^A-Za-z0-9]", "-", home), "-~")] if len(Path(home).parts) > 2 else []
        self._homes = [(re.compile(re.escape(form) + r"(?!\w)"), sign) for form, sign in forms]

    def learn(self, text: str) -> None:
        self._follow(text, _places_by_context(text))

    def _follow(self, text: str, places: list[Place]) -> None:
        found = (text[start:end] for start, end in places)
        # A sentence that ends with it may lose its last sign.
        self._followed.update(
            form for secret in found for form in (secret, secret.rstrip("?!.")) if _DISTINCT.fullmatch(form)
        )

    def begins_a_secret(self, word: str) -> bool:
        return any(secret.startswith(word) for secret in self._followed)

    def mask(self, text: str) -> str:
        self._follow(text, places := self._places(text))
        known = (secret for secret in self._followed if secret in text)
        again = [match.span() for secret in known for match in re.finditer(re.escape(secret), text)]
        pieces, done = [], 0
        for start, end in sorted([*places, *_places_by_shape(text), *again], key=lambda place: (place[0], -place[1])):
            if start >= done:
                pieces += [text[done:start], SECRET]
                self.secrets.add(text[start:end])
            done = max(done, end)
        text = "".join(pieces) + text[done:]
        if "@" in text:
            self.addresses.update(_MAIL.findall(text))
            text = _MAIL.sub(ADDRESS, text)
        for home, sign in self._homes:
            text = home.sub(sign, text)
        has_home = "home" in text or "Users" in text or "/root" in text
        return _HOME_IN_A_NAME.sub("-~", _HOME.sub("~", text)) if has_home else text


def _places_by_shape(text: str) -> Iterator[Place]:
    yield from (match.span() for match in _BY_SHAPE.finditer(text))
    yield from (match.span() for match in _LONG_WORD.finditer(text) if _is_random(match[0]))


def _places_by_context(text: str) -> list[Place]:
    lowered = text.lower()
    matches = (match for cue, pattern in _BY_CONTEXT if cue in lowered for match in pattern.finditer(text))
    places = [match.span("value" if match["value"] else "bare") for match in matches]
    places = [(start, end) for start, end in places if not _PLACEHOLDER.match(text[start:end])]
    return [*places, *_named_secrets(text)]


def _named_secrets(text: str) -> Iterator[Place]:
    for match in _NAMED.finditer(text):
        name, sign, is_quoted = match["name"], match["sign"], bool(match["quote"])
        value = match["value"] or match["bare"]
        if not is_quoted:  # Up to where the next parameter, tag or argument begins.
            value = re.split(r"[&;,][\w ]+=|</", value)[0].rstrip(",:;)}]")
        if value[:1].strip() and not _PLACEHOLDER.match(value) and _is_secret(name, sign, value, is_quoted):
            start = match.start("value" if is_quoted else "bare")
            yield start, start + len(value)


def _is_secret(name: str, sign: str, value: str, is_quoted: bool) -> bool:
    words = " ".join(_NAME_PARTS.findall(name)).lower()
    is_password, is_key = bool(_PASSWORD.search(words)), bool(_KEY.search(words))
    is_mixed = bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))
    is_flag = name.startswith("-")
    is_variable = name.isupper() and sign == "="
    is_key |= is_variable and bool(re.search(r"(?<!primary|foreign)(?<!sort)(?<!cache) key\b", words))
    if (name, sign[0]) == ("PASS", ":") or ("|" in sign and "||" not in sign and not is_mixed):
        return False  # A test's result, or a table that describes settings.
    if _NOT_THE_SECRET.search(words) or name in ("PWD", "OLDPWD") or (is_flag and value.startswith("-")):
        return False
    if sign in (" ", "(") and not is_flag:  # Mostly a sentence, or any call.
        is_setter = sign == " " or bool({"set", "with"} & set(words.split()))
        return is_setter and (is_password or is_key) and is_mixed and bool(re.fullmatch(r"[^\s()]{8,}", value))
    if not (is_password or is_key):
        is_long = is_mixed and len(value) >= 16 and bool(re.fullmatch(r"[\w+/=%-]+", value))
        return is_long and bool(_PERHAPS_KEY.search(words))
    if is_flag or sign == ">" or is_variable:
        return len(value) >= (3 if is_password else 6)
    if is_quoted:
        is_vague = words in ("pass", "token")
        return (is_mixed or len(value) >= 16) and " " not in value if is_vague else is_password or len(value) >= 6
    if re.fullmatch(r"[A-Za-z-]+", value):
        is_long = len(value) > 11
        if not is_password or words == "pass":  # In code, these are mostly given a variable.
            is_setting = name.isupper() or "-" in name
            return is_long and is_setting and value.islower() and not re.search("token|secret|key", value)
        return (name.isupper() or " =" not in sign or is_long) and not _TYPE_OR_PROSE.match(value)
    return len(value) >= 6 and (not _CODE.match(value) or _is_random(value))


def _is_random(word: str) -> bool:
    """Hashes, paths and names in code are not: they have one case, long runs of it, or mostly words."""
    kinds = [0 if each.isdigit() else 1 if each.isupper() else 2 for each in word[:400] if each.isalnum()]
    changes = sum(before != after for before, after in pairwise(kinds))
    is_random = len(set(kinds)) == 3 and changes > _RANDOM_ENOUGH * len(word[:400])
    return is_random and sum(map(len, _CAPITALIZED.findall(word))) < len(word) * 0.7 and not _PUBLIC_ID.match(word)
