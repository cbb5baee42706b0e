"""The two ways in which a function is compiled, and where the machine code is kept."""

import functools
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import UserProvidedCacheLocator

from hedgerow.compiled.linking import Subroutine

Function = TypeVar("Function", bound=Callable[..., Any])

_COMMON_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(r"^from hedgerow\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _source_and_imports(path: Path) -> tuple[str, list[Path]]:
    """A file's text, and the files that it imports from its own family of models."""
    source = path.read_text(encoding="utf-8")
    imported = []
    for module, names in _IMPORT.findall(source):
        if module.split(".")[0] == path.relative_to(_ROOT).parts[0]:
            origin = _ROOT.joinpath(*module.split("."))
            imported += [origin / name for name in re.findall(r"\w+", names)] if origin.is_dir() else [origin]
    return source, [module.with_suffix(".py") for module in imported]


@functools.cache
def _source_digest(path: Path) -> str:
    """A digest of all the source that a file's compiled functions can call or freeze as constants.

    Numba itself notices only edits to a function's own file.
    """
    paths = [path, *sorted(Path(__file__).parent.glob("*.py"))]  # these also decide how arguments arrive
    for seen in paths:
        paths += [imported for imported in _source_and_imports(seen)[1] if imported not in paths]
    sources = [numba.__version__, *(_source_and_imports(seen)[0] for seen in paths)]
    return hashlib.sha256("".join(sources).encode()).hexdigest()[:16]


class SourceDigestLocator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Keeps machine code in the user's cache folder, under the digest of its source, wherever that is installed."""

    def __init__(self, py_func: Callable[..., Any], py_file: str) -> None:
        super().__init__(py_func, py_file)
        path = Path(py_file)
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("hedgerow") / "compiled")
        checked = "-checked" if numba.config.BOUNDSCHECK else ""
        self._cache_path = str(root / f"{path.stem}-{_source_digest(path)}{checked}")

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


def entry_point(compiled: Function, *example: Any) -> Function:
    """A kernel's machine code for arguments of exactly the example's types. Calling it checks none of them."""
    dispatcher: Any = compiled
    kinds = tuple(map(numba.typeof, example))
    compiled_already = dispatcher.overloads.get(kinds)  # without the lock, which another compilation may hold for long
    return cast(Function, compiled_already.entry_point if compiled_already else dispatcher.compile(kinds))


def subroutine(*, inline: bool = False, **options: Any) -> Callable[[Function], Function]:
    """Compile a function that only compiled code calls. It cannot allocate, and so pays for no reference counts."""
    options |= _COMMON_OPTIONS | {"nopython": True, "no_cpython_wrapper": True, "_nrt": False, "forceinline": inline}
    return lambda function: cast(Any, Subroutine(function, options))
