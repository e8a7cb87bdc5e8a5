"""Content digests, used as cache keys and random seeds."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

#: Field metadata that excludes a field from the digest. Use it for values that cannot affect a result, such as paths.
EXCLUDE_FROM_DIGEST = {"content": False}


def compute_digest(*parts: object) -> str:
    """Return the hexadecimal SHA-256 of `parts`.

    Release keys store this digest, so its encoding must not change.

    Args:
        *parts: None, numbers, strings, bytes, arrays, and dataclasses, mappings, tuples and lists of them. The
            encoding of a dataclass includes its class and field names.

    Raises:
        TypeError: For a value of any other type, such as a `Path`.
    """
    hasher = hashlib.sha256()
    for chunk in _encode_value(parts):
        hasher.update(len(chunk).to_bytes(8, "little"))
        hasher.update(chunk)
    return hasher.hexdigest()


def create_seeded_rng(*parts: object) -> np.random.Generator:
    """Return a generator seeded only by `parts`, so that its output is independent of execution order."""
    return np.random.default_rng(int(compute_digest(*parts), 16))


def _encode_value(value: object) -> Iterator[bytes]:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bytes | int | float):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{value.dtype}{value.shape}".encode()
        yield value.tobytes()
    elif isinstance(value, Mapping):
        yield from _encode_value(sorted(value.items()))
    elif isinstance(value, tuple | list):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _encode_value(item)
    elif dataclasses.is_dataclass(value):
        yield type(value).__qualname__.encode()
        fields = [field for field in dataclasses.fields(value) if field.metadata.get("content", True)]
        yield from _encode_value({field.name: getattr(value, field.name) for field in fields})
    else:
        # A path identifies a location, not content, so it must not be accepted in a cache key.
        raise TypeError(f"{type(value).__name__} has no content digest")


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of the content of `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
