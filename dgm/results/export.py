"""A result in other programs' formats."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from dgm.engine.files import atomic_write
from dgm.errors import InputError
from dgm.options import choice, convert, flag
from dgm.results import sheets
from dgm.results.overwriting import require_replaceable

if TYPE_CHECKING:
    import networkx

    from dgm.results.result import Result

Cut = dict[str, Any]
JSON_VERSION = 1
MATRICES = ("weights", "probabilities", "adjacency", "partial-correlations", "precision", "refit")


def to_networkx(result: "Result", cut: Cut) -> "networkx.Graph":
    import networkx

    graph = networkx.DiGraph() if result.directed else networkx.Graph()
    graph.add_nodes_from((column.name, {"kind": column.kind}) for column in result.columns)
    for edge in result.edges(**cut).to_dict("records"):
        ends = edge.pop("source"), edge.pop("target")
        graph.add_edge(*ends, **{name: value for name, value in edge.items() if value == value})
    return graph


def _csv(result: "Result", file: IO[bytes], cut: Cut) -> None:
    sheets.write_csv(result.edges(**cut), file, guard=True)


def _excel(result: "Result", file: IO[bytes], cut: Cut) -> None:
    edges = result.edges(**cut, details=True).drop(columns="selected")
    if len(edges) > sheets.EXCEL_ROWS:
        raise InputError(f"{len(edges):,} edges are more than an Excel sheet holds. Use --top or .parquet.")
    sheets.write_excel({"edges": edges, "nodes": result.nodes}, file)


def _parquet(result: "Result", file: IO[bytes], cut: Cut) -> None:
    result.edges(**cut).astype({"source": "string", "target": "string"}).to_parquet(file, index=False)


def _graphml(result: "Result", file: IO[bytes], cut: Cut) -> None:
    import networkx

    graph = result.to_networkx(**cut)
    if unsafe := {name: safe for name in graph if (safe := sheets.xml_safe(name)) != name}:
        graph = networkx.relabel_nodes(graph, unsafe)
    for name, attributes in graph.nodes.items():
        attributes.update(name=name, label=name)  # what Cytoscape and Gephi show
    networkx.write_graphml(graph, file, named_key_ids=True)


def _json(result: "Result", file: IO[bytes], cut: Cut) -> None:
    graph = result.to_networkx(**cut)
    document = {
        "format_version": JSON_VERSION,
        "directed": result.directed,
        "multigraph": False,
        "graph": {"method": result.method, "rows": result.n},
        "nodes": [{"id": name} | attributes for name, attributes in graph.nodes.items()],
        "edges": [{"source": a, "target": b} | attributes for a, b, attributes in graph.edges(data=True)],
    }
    file.write(json.dumps(document).encode())


def _dot_id(name: str) -> str:
    """Backslashes are literal in DOT, except where they could escape a quote or a line's end."""
    return '"' + re.sub(r'\\+(?=["\r\n]|\Z)', r"\g<0>\g<0>", name).replace('"', r"\"") + '"'


def _dot_label(name: str) -> str:
    """A label, unlike an ID, is searched for escapes and entities."""
    text = sheets.xml_safe(name).replace("&", "&amp;").replace("\\", "\\\\")
    return '"' + text.replace('"', r"\"") + '"'


def _dot(result: "Result", file: IO[bytes], cut: Cut) -> None:
    kind, link = ("digraph", "->") if result.directed else ("graph", "--")
    ids = {name: _dot_id(name) for name in result.names}
    lines = [f"{kind} dgm {{", "  overlap=false;"]
    lines += [f"  {ids[name]} [label={_dot_label(name)}];" for name in result.names]
    for edge in result.edges(**cut).itertuples():
        # Graphviz takes `weight` as an order to its layout, and only if it is positive.
        figures = {
            "probability": edge.probability,
            "value": edge.weight,
            "lower": edge.lower,
            "upper": edge.upper,
        }
        attributes = [f'{name}="{value}"' for name, value in figures.items() if value == value]
        attributes += ["style=dashed"] * (edge.weight < 0)
        attributes += ["dir=none"] * (result.directed and not edge.directed)
        lines.append(f"  {ids[edge.source]} {link} {ids[edge.target]} [{', '.join(attributes)}];")
    file.write("\n".join([*lines, "}\n"]).encode())


def _edge_matrix(result: "Result", matrix: str | None, cut: Cut) -> tuple[str, Any]:
    """Entry (source, target) for each edge, and its mirror image unless the edge is directed."""
    from scipy.sparse import coo_array

    edges = result.cut(**cut).assign(adjacency=1.0)
    matrix = matrix or ("adjacency" if edges["weight"].isna().any() else "weights")
    values = edges[{"weights": "weight", "probabilities": "probability"}.get(matrix, matrix)].to_numpy()
    if np.isnan(values).any():
        raise InputError(f"This run does not have {matrix} for all its edges. Use --matrix adjacency.")
    source, target = edges["source"].to_numpy(), edges["target"].to_numpy()
    both = ~edges["directed"].to_numpy()
    places = np.concatenate([source, target[both]]), np.concatenate([target, source[both]])
    return matrix, coo_array((np.concatenate([values, values[both]]), places), (result.p, result.p))


def _matrix_market(result: "Result", file: IO[bytes], cut: Cut, matrix: str | None = None) -> None:
    from scipy.io import mmwrite

    symmetric = True
    if matrix == "partial-correlations":
        values = result.partial_correlations(**cut)
    elif matrix in ("precision", "refit"):
        values = result.precision(refit=matrix == "refit", **cut)
    else:
        (matrix, values), symmetric = _edge_matrix(result, matrix, cut), not result.directed
    names = (f" {row} {json.dumps(name)}" for row, name in enumerate(result.names, 1))
    comment = "\n".join([f" dgm: {matrix}. The rows and columns are:", *names])
    mmwrite(file, values, comment, symmetry="symmetric" if symmetric else "general")


def _figure(result: "Result", file: IO[bytes], cut: Cut, format: str) -> None:
    from dgm.results.pictures.figure import write_figure

    write_figure(result, file, format, cut)


def _report(result: "Result", file: IO[bytes], cut: Cut) -> None:
    from dgm.results.pictures.report import report

    file.write(report(result, cut).encode())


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


def export(result: "Result", path: Path, matrix: str | None, cut: Cut) -> None:
    suffix = path.suffix.lower()
    if suffix not in (*WRITERS, ".bif"):
        raise InputError(
            f"Cannot tell the format of {path}. End its name in one of: {' '.join(WRITERS)} .bif"
        )
    require_replaceable(path, result.inputs)
    if matrix is not None and suffix != ".mtx":
        raise InputError("--matrix is for .mtx files.")
    if suffix == ".bif":
        from dgm.networks.files import write_network

        if given := [flag(name) for name, value in cut.items() if value is not None]:
            raise InputError(f"A .bif file holds the run's fitted network, which {given[0]} cannot change.")
        if result.network().gaussian:
            raise InputError("BIF holds only discrete variables. This run's network is in RUN/network.json.")
        write_network(result.network(), path)
        return
    options = {} if matrix is None else {"matrix": convert("matrix", choice(*MATRICES), matrix)}
    with atomic_write(path) as file:
        WRITERS[suffix](result, file, cut, **options)
