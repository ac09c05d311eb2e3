import ast
from pathlib import Path

import dsi_pyro

PACKAGE = Path(dsi_pyro.__file__).parent


def imports_downstream(file):
    nodes = (n for n in ast.walk(ast.parse(file.read_bytes())) if isinstance(n, ast.Import | ast.ImportFrom))
    return any("downstream" in ast.unparse(node) for node in nodes)


def test_nothing_in_the_core_imports_downstream():
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyi")]
    importers = {file.relative_to(PACKAGE).parts[0] for file in files if imports_downstream(file)}
    assert importers == {"cli", "downstream"}
