"""The report: one HTML file that holds its data, its styles and its script, and may load nothing else."""

import shlex

import jinja2

from dgm.results import privacy, summary
from dgm.results.cuts import Cut
from dgm.results.nodes.grouping import Grouping
from dgm.results.pictures import style, words
from dgm.results.pictures.page_data import page_data
from dgm.results.record import Record

_TABLE_ROWS = 25


def report(result: Record, cut: Cut, modules: Grouping | None) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"spelled": words.spelled, "with_code": words.with_code, "counted": summary.counted}
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    common = set(result.common_labels)
    settings, tables = privacy.shared_settings(result.settings, common), privacy.shared_tables(result.tables)
    return pages.get_template("report.html").render(
        result=result,
        title=words.title(result),
        options=shlex.join(words.flags({"seed": settings.get("seed") or None} | settings.get("options", {}))),
        style=style,
        cautions=summary.cautions(result),
        notes=summary.notes(result),
        reading=privacy.shared_notes(result.reading, common),
        tables={name: table for name, table in tables.items() if len(table)},
        table_rows=_TABLE_ROWS,
        command=words.command(settings),
        info=words.facts(result.info),
        data=page_data(result, cut, modules),
    )
