"""Removing results that were made from one that has been replaced."""

from collections.abc import Iterable

from .fit import Fit
from .slots import replace


def remove_results(fit: Fit, tools: Iterable[str], cell_type: str) -> None:
    """Remove a type's results of these tools, where it has any."""
    record, scope = fit.adata.uns[fit.key], fit.type_key(cell_type)
    results, old = dict(record["results"]), [f"uns/{fit.key}"]
    for tool in tools:
        if scope in results.get(tool, {}):
            old += list(results[tool][scope]["slots"])
            results[tool] = {name: entry for name, entry in results[tool].items() if name != scope}
    replace(fit.adata, old, {f"uns/{fit.key}": {**record, "results": results}})
