"""A terminal debugger for an LLM agent's memory.

The names in `__all__` are the Python API. Every submodule is private, and may change in any release.
"""

__version__ = "0.1.0"
__all__ = ["RECALL_TOOLS", "LcmError", "Session", "Store"]

TYPE_CHECKING = False  # Importing `typing` for it would double the time that `--version` takes.
if TYPE_CHECKING:
    from lcm_tui.api.session import RECALL_TOOLS, Session, Store
    from lcm_tui.core.errors import LcmError
else:
    _HOMES = {
        "RECALL_TOOLS": "api.session",
        "LcmError": "core.errors",
        "Session": "api.session",
        "Store": "api.session",
    }

    def __getattr__(name: str) -> object:
        # On first use, so that importing a submodule does not load the engine.
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
