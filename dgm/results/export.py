"""A result in other programs' formats."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dgm.engine.files import atomic_write
from dgm.errors import InputError
from dgm.options import choice, convert, flag
from dgm.results import markup, sheets
from dgm.results.cuts import Cut, chosen
from dgm.results.links import effect_sizes
from dgm.results.nodes.grouping import Grouping
from dgm.results.nodes.modules import UNASSIGNED
from dgm.results.overwriting import MATRIX_CORNER, find_inputs, require_replaceable
from dgm.results.record import Record

if TYPE_CHECKING:
    import networkx

JSON_VERSION = 1
MATRICES = ("weights", "probabilities", "adjacency", "partial-correlations", "precision", "refit")
_WIDEST_CSV = 16_383  # a spreadsheet's columns, beside the names


@dataclass(frozen=True)
class Request:
    """What to export."""

    cut: Cut
    matrix: str | None = None
    modules: Grouping | None = None


def _graph(result: Record, request: Request) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The nodes and the edges, with their attributes."""
    nodes = {
        "id": result.names,
        "kind": result.kinds,
        "module": result.partition(request.modules).by_variable,
        "label": [column.label or None for column in result.columns],
    }
    # Community detection and shortest paths take no negative weights.
    size = np.abs(effect_sizes(chosen(result.estimate, result.names, request.cut)))
    edges = result.edge_list(request.cut).assign(abs_weight=size, distance=1 / np.where(size, size, np.nan))
    return pd.DataFrame(nodes, dtype=object), edges


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Without the missing values."""
    names, rows = table.columns.tolist(), zip(*(cells.tolist() for _, cells in table.items()), strict=True)
    return [{name: x for name, x in zip(names, row, strict=True) if x is not None and x == x} for row in rows]


def to_networkx(result: Record, request: Request) -> "networkx.Graph":
    import networkx

    graph, (nodes, edges) = (
        networkx.DiGraph() if result.directed else networkx.Graph(),
        _graph(result, request),
    )
    graph.add_nodes_from((node.pop("id"), node) for node in _records(nodes))
    graph.add_edges_from((edge.pop("source"), edge.pop("target"), edge) for edge in _records(edges))
    return graph


def _labelled(result: Record, edges: pd.DataFrame) -> pd.DataFrame:
    """With the labels of both ends, if the variables have any."""
    labels = {column.name: column.label for column in result.columns}
    if not any(labels.values()):
        return edges
    return edges.assign(source_label=edges["source"].map(labels), target_label=edges["target"].map(labels))


def _csv(result: Record, file: IO[bytes], request: Request) -> None:
    if request.matrix is None:
        table = _labelled(result, result.edge_list(request.cut))
    elif result.p > _WIDEST_CSV:
        raise InputError(f"A matrix of {result.p:,} variables is too large for CSV. Use .mtx.")
    else:
        table = result.with_names(_matrix(result, request)[1]).reset_index(
            names=MATRIX_CORNER, allow_duplicates=True
        )
    sheets.write_csv(table, file, guard=True)


def _excel(result: Record, file: IO[bytes], request: Request) -> None:
    cut, lists = request.cut, {"edges": request.cut}
    if result.estimate.differences is not None and not {"rule", "group", "differences"} & set(cut.given):
        lists["differences"] = replace(cut, differences=True)
    tables = {
        title: _labelled(result, result.edge_list(each, details=True).drop(columns="selected"))
        for title, each in lists.items()
    }
    if (count := max(map(len, tables.values()))) > markup.EXCEL_ROWS:
        raise InputError(f"{count:,} edges are more than an Excel sheet holds. Use --top or .parquet.")
    nodes = result.nodes.assign(**result.centrality(modules=request.modules, group=cut.group, rule=cut.rule))
    markup.write_excel(tables | {"nodes": nodes}, file)


def _parquet(result: Record, file: IO[bytes], request: Request) -> None:
    edges = _labelled(result, result.edge_list(request.cut))
    edges.astype({"source": "string", "target": "string"}).to_parquet(file, index=False)


def _graphml(result: Record, file: IO[bytes], request: Request) -> None:
    nodes, edges = _graph(result, request)
    # Cytoscape shows the name, and Gephi the label.
    nodes = nodes.assign(label=nodes["label"].where(nodes["label"].notna(), nodes["id"]), name=nodes["id"])
    markup.write_graphml(nodes, edges, result.directed, file)


def _json(result: Record, file: IO[bytes], request: Request) -> None:
    nodes, edges = _graph(result, request)
    document = {
        "format_version": JSON_VERSION,
        "directed": result.directed,
        "multigraph": False,
        "graph": {"method": result.method, "rows": result.n},
        "nodes": _records(nodes),
        "edges": _records(edges),
    }
    file.write(json.dumps(document).encode())


def _dot_id(name: str) -> str:
    """Backslashes are literal in DOT, except where they could escape a quote or a line's end."""
    return '"' + re.sub(r'\\+(?=["\r\n]|\Z)', r"\g<0>\g<0>", name).replace('"', r"\"") + '"'


def _dot_label(name: str) -> str:
    """A label, unlike an ID, is searched for escapes and entities."""
    text = markup.xml_safe(name).replace("&", "&amp;").replace("\\", "\\\\")
    return '"' + text.replace('"', r"\"") + '"'


def _dot(result: Record, file: IO[bytes], request: Request) -> None:
    kind, link = ("digraph", "->") if result.directed else ("graph", "--")
    ids = {name: _dot_id(name) for name in result.names}
    lines = [f"{kind} dgm {{", "  overlap=false;"]
    modules = result.partition(request.modules)
    titles = [*map(_dot_id, [*modules.titles, UNASSIGNED])]
    for column, module in zip(result.columns, modules.number.tolist(), strict=True):
        label = _dot_label(column.label or column.name)
        lines.append(f"  {ids[column.name]} [label={label}, module={titles[module]}];")
    edges = chosen(result.estimate, result.names, request.cut)
    for edge in edges.assign(
        source=result.names[edges["source"]], target=result.names[edges["target"]]
    ).itertuples():
        # Graphviz takes `weight` as an order to its layout, and only if it is positive.
        figures = {
            "probability": edge.probability,
            "value": edge.weight,
            "lower": edge.lower,
            "upper": edge.upper,
        }
        attributes = [f'{name}="{value}"' for name, value in figures.items() if value == value]
        if edge.weight < 0:
            attributes.append("style=dashed")
        if edge.directed != result.directed:
            attributes.append("dir=forward" if edge.directed else "dir=none")
        lines.append(f"  {ids[edge.source]} {link} {ids[edge.target]} [{', '.join(attributes)}];")
    file.write("\n".join([*lines, "}\n"]).encode())


def _edge_matrix(result: Record, matrix: str | None, cut: Cut) -> tuple[str, Any]:
    """Entry (source, target) for each edge, and its mirror image unless the edge is directed."""
    from scipy.sparse import coo_array

    edges = chosen(result.estimate, result.names, cut).assign(adjacency=1.0)
    matrix = matrix or ("adjacency" if edges["weight"].isna().any() else "weights")
    values = edges[{"weights": "weight", "probabilities": "probability"}.get(matrix, matrix)].to_numpy()
    if np.isnan(values).any():
        raise InputError(f"This run does not have {matrix} for all its edges. Use --matrix adjacency.")
    source, target = edges["source"].to_numpy(), edges["target"].to_numpy()
    both = ~edges["directed"].to_numpy()
    places = np.concatenate([source, target[both]]), np.concatenate([target, source[both]])
    return matrix, coo_array((np.concatenate([values, values[both]]), places), (result.p, result.p))


def _matrix(result: Record, request: Request) -> tuple[str, Any]:
    """Which matrix is meant, and its entries."""
    matrix = request.matrix and convert("matrix", choice(*MATRICES), request.matrix)
    if matrix == "partial-correlations":
        return matrix, result.partial_correlations(**request.cut.given)
    if matrix in ("precision", "refit"):
        return matrix, result.precision(refit=matrix == "refit", **request.cut.given)
    return _edge_matrix(result, matrix, request.cut)


def _matrix_market(result: Record, file: IO[bytes], request: Request) -> None:
    from scipy.io import mmwrite

    matrix, values = _matrix(result, request)
    symmetric = matrix not in MATRICES[:3] or not (result.directed or result.estimate.edges["directed"].any())
    names = (f" {row} {json.dumps(name)}" for row, name in enumerate(result.names, 1))
    comment = "\n".join([f" dgm: {matrix}. The rows and columns are:", *names])
    mmwrite(file, values, comment, symmetry="symmetric" if symmetric else "general")


def _matrix_names(result: Record, file: IO[bytes], request: Request) -> None:
    """Programs that read Matrix Market skip its comments, so the names also go in a file beside it."""
    modules = result.partition(request.modules).by_variable
    sheets.write_csv(pd.DataFrame({MATRIX_CORNER: result.names, "module": modules}), file, guard=True)


def _figure(result: Record, file: IO[bytes], request: Request, format: str) -> None:
    from dgm.results.pictures.figure import write_figure

    write_figure(result, file, format, request.cut, request.modules)


def _report(result: Record, file: IO[bytes], request: Request) -> None:
    from dgm.results.pictures.report import report

    file.write(report(result, request.cut, request.modules).encode())


WRITERS: dict[str, Callable[..., None]] = {
    ".graphml": _graphml,
    ".dot": _dot,
    ".gv": _dot,
    ".json": _json,
    ".csv": _csv,
    ".xlsx": _excel,
    ".parquet": _parquet,
    ".mtx": _matrix_market,
    **{f".{format}": partial(_figure, format=format) for format in ("png", "svg", "pdf")},
    ".html": _report,
}


def _bif(result: Record, path: Path, cut: Cut) -> None:
    if given := list(map(flag, cut.given)):
        raise InputError(f"A .bif file holds the run's fitted network, which {given[0]} cannot change.")
    if result.network().gaussian:
        raise InputError("BIF holds only discrete variables. The run's network.json holds any kind.")
    result.network().save(path)


def export(result: Record, path: Path, request: Request) -> None:
    suffix = path.suffix.lower()
    if suffix not in (*WRITERS, ".bif"):
        raise InputError(
            f"Cannot tell the format of {path}. End its name in one of: {' '.join(WRITERS)} .bif"
        )
    if request.matrix is not None and suffix not in (".mtx", ".csv"):
        raise InputError("--matrix is for .mtx and .csv files.")
    inputs = {**result.inputs, **find_inputs({"options": {"modules": request.modules}})}
    require_replaceable(path, inputs)
    if suffix == ".bif":
        _bif(result, path, request.cut)
        return
    with atomic_write(path) as file:
        WRITERS[suffix](result, file, request)
        if suffix == ".mtx":
            require_replaceable(beside := path.with_suffix(".names.csv"), inputs)
            with atomic_write(beside) as names:
                _matrix_names(result, names, request)
