"""A contract for import-linter: no files import each other, directly or through others.

Its own `acyclic_siblings` doesn't see a cycle through a package's ``__init__.py``.
"""

from graphlib import CycleError, TopologicalSorter

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, output


class NoCycles(Contract):
    """Imports inside functions, and those for type checking, count too."""

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        """Look for one cycle."""
        importers = {
            module: graph.find_modules_that_directly_import(module) - {module} for module in graph.modules
        }
        try:
            TopologicalSorter(importers).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"cycle": error.args[1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check: ContractCheck) -> None:
        """Print the cycle."""
        output.print_error(" -> ".join(check.metadata["cycle"]))
