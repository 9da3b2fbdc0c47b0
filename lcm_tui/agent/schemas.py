"""Reads a model's reply as JSON and checks it against a map's schema. Nothing is ever fetched."""

import copy
import json
import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, SchemaRegistry, SchemaResource

from lcm_tui.core.errors import BadInput, LcmError
from lcm_tui.core.strings import one_line, to_bytes
from lcm_tui.core.tokens import clip
from lcm_tui.store.search import compile_pattern

# JSON Schema's regular expressions on RE2, since one that backtracks in `re` would stall the whole program.

_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|.)", re.DOTALL)
Errors = Iterator[ValidationError]


@lru_cache(maxsize=256)
def matcher(pattern: str) -> Callable[[str], bool]:
    """In a schema, `^` and `$` mean the ends of the whole text, and a code point is written `\\uXXXX`."""
    translated = _ESCAPE.sub(lambda escape: rf"\x{{{escape[1]}}}" if escape[1] else escape[0], pattern)
    try:
        search = compile_pattern(f"(?-m){translated}").search
    except BadInput as error:
        cause = str(error).replace("(?-m)", "", 1)
        raise BadInput(f"output_schema has the pattern {one_line(pattern, 80)!r}. {cause}") from error
    return lambda text: search(to_bytes(text)) is not None


def on_re2(kind: type[Validator]) -> type[Validator]:
    """The validator class `kind`, with the keywords that use patterns replaced."""

    def additional(validator: Validator, rule: object, value: object, schema: dict[str, Any]) -> Errors:
        if isinstance(value, dict):
            patterns = [matcher(pattern) for pattern in schema.get("patternProperties", {})]
            known = [*schema.get("properties", {}), *(key for key in value if any(test(key) for test in patterns))]
            plain = {"properties": dict.fromkeys(known, True)}
            yield from kind.VALIDATORS["additionalProperties"](validator, rule, value, plain)

    keywords = {"pattern": _pattern, "patternProperties": _properties, "additionalProperties": additional}
    extended: type[Validator] = extend(kind, keywords)  # type: ignore[no-untyped-call]
    return extended


def _pattern(validator: Validator, pattern: str, value: object, schema: object) -> Errors:
    if isinstance(value, str) and not matcher(pattern)(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _properties(validator: Any, rules: dict[str, object], value: object, schema: object) -> Errors:
    if isinstance(value, dict):
        for pattern, rule in rules.items():
            for key in filter(matcher(pattern), value):
                yield from validator.descend(value[key], rule, path=key, schema_path=pattern)


# Reads a model's reply as JSON and checks it against the map's schema.

_FENCED = re.compile(r"^```[\w-]*[ \t]*\n(.*?)\n```", re.DOTALL | re.MULTILINE)
_OPENING = re.compile(r"(?:^|: )([\[{])", re.MULTILINE)


class InvalidOutput(LcmError):
    """A reply that is not JSON, or does not match the schema."""


class Checker:
    def __init__(self, schema: dict[str, Any]) -> None:
        schema = copy.deepcopy(schema)
        kind: Any = validator_for(schema, default=Draft202012Validator)
        registry: SchemaRegistry = Registry()
        try:
            kind.check_schema(schema, format_checker=None)  # Patterns are judged by RE2, below.
            resource = Resource.from_contents(schema, default_specification=DRAFT202012)
            parts = list(_parts(resource, registry.resolver_with_root(resource)))
        except SchemaError as error:
            raise BadInput(f"output_schema is not a JSON Schema: at {error.json_path}, {_brief(error)}.") from error
        except Unresolvable as error:
            cause = f"output_schema refers to {one_line(str(error.ref), 80)!r}, which it does not contain"
            raise BadInput(f"{cause}; nothing is fetched, so put that part in its $defs.") from error
        _check_patterns(parts)
        for part in parts:
            part.pop("$schema", None)  # On meeting it, jsonschema would go back to its own validator.
        self._validator = on_re2(kind)(schema, registry=registry)

    def output(self, reply: str) -> object:
        try:
            value = _parse(reply.strip())
            error = best_match(self._validator.iter_errors(value))
        except RecursionError:
            raise InvalidOutput("The reply is nested too deeply, or the schema refers to itself endlessly.") from None
        if error:
            raise InvalidOutput(f"The reply does not match the schema: at {error.json_path}, {_brief(error)}.")
        return value


def _parts(resource: SchemaResource, resolver: Any) -> Iterator[dict[str, Any]]:
    """The schema and all those in it. Raises Unresolvable at a reference that leads nowhere."""
    if isinstance(part := resource.contents, dict):
        for keyword in ("$ref", "$dynamicRef"):
            if isinstance(target := part.get(keyword), str):
                resolver.lookup(target)
        yield part
    for inner in resource.subresources():
        yield from _parts(inner, resolver.in_subresource(inner))


def _check_patterns(parts: list[dict[str, Any]]) -> None:
    for part in parts:
        for pattern in [part.get("pattern", ""), *part.get("patternProperties", {})]:
            matcher(pattern)
    # jsonschema matches the keys for this pair with `re`, where it cannot be replaced.
    if {"patternProperties", "unevaluatedProperties"} <= {keyword for part in parts for keyword in part}:
        raise BadInput(
            "output_schema cannot mix patternProperties with unevaluatedProperties; use additionalProperties."
        )


def _parse(reply: str) -> Any:
    """All of the reply, or its last code block, or the JSON with which it ends after some remarks."""
    candidates = [reply, *_FENCED.findall(reply)[-1:]]
    if opening := _OPENING.search(reply):
        candidates.append(reply[opening.start(1) :])
    causes = []
    for candidate in candidates:
        try:
            return json.loads(candidate, parse_constant=_finite, parse_float=_finite)
        except ValueError as error:
            causes.append(error)
    raise InvalidOutput(f"The reply is not JSON: {one_line(str(causes[-1]))}." if reply else "The reply is empty.")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def _brief(error: SchemaError | ValidationError) -> str:
    """The rule that was broken stands at the end of the message, after the value."""
    return clip(" ".join(error.message.split()), 100, " … ")
