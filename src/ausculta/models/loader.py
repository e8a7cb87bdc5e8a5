"""The in-memory cache of loaded models."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Model = TypeVar("Model")


class ModelCache(Generic[Model]):
    """A thread-safe LRU cache that builds each model once per process.

    Args:
        capacity: The maximum number of keys, or None for no limit. All variants of a key count as one.
    """

    def __init__(self, capacity: int | None = None) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._models: dict[Hashable, dict[Hashable, Model]] = {}

    def load_model(self, key: Hashable, build_model: Callable[[], Model], variant: Hashable = None) -> Model:
        """Return the model for `key` and `variant` (such as a precision), calling `build_model` if it is absent."""
        with self._lock:
            variants = self._models[key] = self._models.pop(key, {})
            # Evict before building, so that peak memory never holds more than `capacity` keys.
            if self._capacity is not None and len(self._models) > self._capacity:
                del self._models[next(iter(self._models))]
            if variant not in variants:
                variants[variant] = build_model()
            return variants[variant]
