"""Ids derive from content and position, so equal input gives equal ids in any store."""

import hashlib
import json

canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def digest(value: object) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(canonical_json(value).encode()).hexdigest()


def make_id(prefix: str, *parts: object) -> str:
    return f"{prefix}_{digest(parts)[:16]}"


def short(id: str) -> str:
    """A prefix for narrow columns."""
    return id[:10]
