"""A terminal debugger for an LLM agent's memory.

The names in `__all__` are the Python API. Every submodule is private, and may change in any release.
"""

from typing import TYPE_CHECKING

__all__ = ["LcmError", "Session", "Store"]

if TYPE_CHECKING:
    from lcm_tui.api import LcmError, Session, Store
else:

    def __getattr__(name: str) -> object:
        # On first use, so that importing a submodule does not load the engine.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from lcm_tui import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return __all__
