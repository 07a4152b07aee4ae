"""Reads a module's source, to refuse a stored `module:name` without running the module."""

import ast
import importlib.util
import itertools
import re
import sys
from collections.abc import Sequence
from pathlib import Path

_FRAMEWORKS = re.compile(rb"gymnasium|pettingzoo|keras_a3c")
_REGISTRATION = re.compile(rb"\bregister\w*\(|\bregister\w* as ")


def may_provide(paths: Sequence[Path], name: str, *, is_own: bool, may_be_function: bool) -> bool:
    """Returns False if the source shows that `name` is no environment, class or allowed function.

    Args:
        paths: the files that importing the module would run, from its top package down.
        is_own: whether the module is one of the user's own files.
    """
    try:
        tree = ast.parse(paths[-1].read_bytes())
    except (OSError, SyntaxError, ValueError):
        return True  # importing it fails too, before it runs, and explains why
    if not (is_own or _mentions(paths[0], _FRAMEWORKS)):
        return False
    for node in (node for node in ast.walk(tree) if _binds(node, name)):
        if isinstance(node, ast.FunctionDef) and node.name == name:
            is_possible = may_be_function
        elif isinstance(node, ast.ClassDef):
            is_possible = is_own or bool(node.bases)
        elif isinstance(node, ast.ImportFrom):
            package = (node.module or "").partition(".")[0]
            is_possible = bool(node.level) or package not in sys.stdlib_module_names
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            is_possible = isinstance(node.value, ast.Call | ast.Name | ast.Attribute | ast.Lambda)
        else:
            is_possible = True
        if is_possible:
            return True
    # Otherwise it can only be an id, which the module or something that it imports has to register.
    sources = [paths[0], *(_imported_packages(tree) if is_own else ())]
    return any(_mentions(x, _REGISTRATION) and _mentions(x, _FRAMEWORKS) for x in sources)


def _binds(node: ast.AST, name: str) -> bool:
    """Whether a statement may give the module the attribute `name`."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name == name or (node.name == "__getattr__" and node.col_offset == 0)
    if isinstance(node, ast.ImportFrom):
        return any((alias.asname or alias.name) in (name, "*") for alias in node.names)
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return any(isinstance(target, ast.Name) and target.id == name for target in targets)
    return False


def _imported_packages(tree: ast.Module) -> list[Path]:
    """Returns the top file of each package that a module imports, apart from the frameworks."""
    names = {x.name for node in ast.walk(tree) if isinstance(node, ast.Import) for x in node.names}
    names |= {
        n.module or "" for n in ast.walk(tree) if isinstance(n, ast.ImportFrom) and not n.level
    }
    packages = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
    specs = (
        importlib.util.find_spec(x) for x in packages if x and not _FRAMEWORKS.match(x.encode())
    )
    return [Path(spec.origin) for spec in specs if spec and spec.origin]


def _mentions(top: Path, pattern: re.Pattern[bytes]) -> bool:
    """Searches a module, or the whole of a package given its folder or its `__init__.py`."""
    package = top.parent if top.name == "__init__.py" else top
    files = itertools.chain([top], package.rglob("*.py"))
    return any(file.is_file() and pattern.search(file.read_bytes()) for file in files)
