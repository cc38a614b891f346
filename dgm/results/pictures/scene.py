"""What a figure and the report both show: a run's lists of edges, styled alike, and its modules."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dgm.results.cuts import Cut, candidates, chosen
from dgm.results.links import one_per_link, signs
from dgm.results.nodes.grouping import Grouping
from dgm.results.nodes.modules import Modules
from dgm.results.pictures import style
from dgm.results.pictures.labels import node_texts
from dgm.results.record import Record

_LEADERS = 3


def _group_title(result: Record, name: str) -> str:
    """A code such as 1 says nothing without its column."""
    column = result.settings.get("options", {}).get("groups")
    return name if not column or any(map(str.isalpha, name)) else f"{column} = {name}"


@dataclass(frozen=True, eq=False)
class Scene:
    result: Record
    modules: Modules
    views: dict[Cut, str]  # each list of edges under the same limit, and its title
    chosen: dict[Cut, pd.DataFrame]  # the edges of each
    strong: float  # the effect that gets the widest line
    texts: np.ndarray  # what is written at each variable

    @classmethod
    def of(cls, result: Record, cut: Cut, modules: Grouping | None) -> "Scene":
        estimate, whole = result.estimate, replace(cut, group=None, differences=False)
        candidates(estimate, cut)  # refuses a list that this run does not have
        views = {whole: "All rows"}
        views |= {
            replace(whole, rule=None, group=name): _group_title(result, name) for name in estimate.groups
        }
        if estimate.differences is not None:
            views[replace(whole, rule=None, differences=True)] = "Differences"
        edges = {view: chosen(estimate, result.names, view) for view in views}
        strong = style.strong_effect([candidates(estimate, view) for view in views])
        texts = np.array(node_texts(result.columns), object)
        return cls(result, result.partition(modules), views, edges, strong, texts)

    def styled(self, edges: pd.DataFrame, view: Cut) -> pd.DataFrame:
        """Groups of rows fade their edges alike, so that they can be compared."""
        density = 0 if view.differences else len(next(iter(self.chosen.values()))) / self.result.p
        sign = signs(edges, self.result.kinds == "nominal")
        return style.styled(edges, sign, self.strong, density, self.result.directed)

    def edges(self, view: Cut) -> pd.DataFrame:
        return self.styled(self.chosen[view], view)

    def links(self) -> pd.DataFrame:
        """The pairs that any view joins, so that one layout serves them all."""
        return one_per_link(pd.concat([self.edges(view) for view in self.views]))

    @property
    def colours(self) -> np.ndarray:
        """Each module's, and then that of the variables in none."""
        return np.array(style.module_colours(len(self.modules.titles)))

    def meanings(self, view: Cut) -> list[tuple[str, str]]:
        """What each colour of an edge means."""
        groups = [title for each, title in self.views.items() if each.group is not None]
        return style.edge_meanings(groups if view.differences else [])

    def widest(self, view: Cut) -> str:
        """What the widest line means."""
        unit = " s.d." if self.result.directed else ""
        return f"|{'difference' if view.differences else 'weight'}| ≥ {self.strong:.2g}{unit}"

    def leaders(self, links: pd.DataFrame) -> list[list[str]]:
        """For each module, the variables that its edges and the hidden factors hold most firmly."""
        number, loadings = self.modules.number, self.result.loadings
        inner = links[number[links["source"]] == number[links["target"]]]
        ends = np.r_[inner["source"], inner["target"]]
        ties = np.bincount(ends, np.tile(inner["strength"] * self.strong, 2), len(number))
        order = np.argsort(-ties - 2 * np.vecdot(loadings, loadings), kind="stable")
        table = pd.DataFrame({"module": number[order], "text": self.texts[order]}).drop_duplicates()
        first = table.groupby("module").head(_LEADERS).groupby("module")["text"].agg(list)
        return [first[k] for k in range(len(self.modules.titles))]
