"""The metadata and remote bytes that this process last read: each block is read by all its neighbours."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

CACHE_BYTES = 64_000_000
_ENTRY_BYTES = 500


class _Cache:
    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, key: Hashable, fetch: Callable[[], Any]) -> Any:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key]
        value = fetch()
        with self._lock:
            if key not in self._entries and len(value) < CACHE_BYTES:
                self._entries[key] = value
                self._bytes += len(value) + _ENTRY_BYTES
            while self._bytes > CACHE_BYTES:
                self._bytes -= len(self._entries.popitem(last=False)[1]) + _ENTRY_BYTES
        return value


cached = _Cache().get
