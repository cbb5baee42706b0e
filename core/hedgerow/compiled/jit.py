"""The two ways in which a function is compiled, and where the machine code is kept."""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import UserProvidedCacheLocator

Function = TypeVar("Function", bound=Callable[..., Any])

_COMMON_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def _source_digest(package: Path) -> str:
    """A digest of all the source that a package's compiled functions can call or freeze as constants.

    Numba notices edits to a function's own file only. Compiled code may call within its package and into this
    one, and takes its constants from files that import this one.
    """
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted({*package.glob("*.py"), *Path(__file__).parent.glob("*.py")}):
        source = path.read_bytes()
        if __package__.encode() in source or path.parent.name == "compiled":
            digest.update(source)
    return digest.hexdigest()[:16]


class SourceDigestLocator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Keeps machine code in the user's cache folder, under the digest of its source, wherever that is installed."""

    def __init__(self, py_func: Callable[..., Any], py_file: str) -> None:
        super().__init__(py_func, py_file)
        package = Path(py_file).parent
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("hedgerow") / "compiled")
        checked = "-checked" if numba.config.BOUNDSCHECK else ""
        self._cache_path = str(root / f"{package.name}-{_source_digest(package)}{checked}")

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> Self:
        return cls(py_func, py_file)


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile a function that Python calls: without the GIL, and cached on disk."""

    def compile_lazily(function: Function) -> Function:
        dispatcher = numba.njit(**_COMMON_OPTIONS, **options)(function)
        users_locators = numba.config.CACHE_LOCATOR_CLASSES
        numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{SourceDigestLocator.__name__}"
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_LOCATOR_CLASSES = users_locators
        return cast(Function, dispatcher)

    return compile_lazily


def subroutine(*, inline: bool = False, **options: Any) -> Callable[[Function], Function]:
    """Compile a function that only compiled code calls. It cannot allocate, and so pays for no reference counts."""
    decorator = numba.njit(**_COMMON_OPTIONS, no_cpython_wrapper=True, _nrt=False, forceinline=inline, **options)
    return cast(Callable[[Function], Function], decorator)
