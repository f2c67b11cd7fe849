"""Means with intervals, as lines against time, γ or a swept number."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.transforms import Transform, offset_copy

from train.analysis.rows import Row, grouped
from train.formatting import show
from train.views.figures import canvas
from train.views.figures.axes import Scale, arrowhead, gamma_axis, number_axis, time_axis
from train.views.figures.canvas import GREY, label

Styles = dict[Any, dict[str, Any]]

CLOCKS = {"episode", "step", "update"}
SINGLE_SEED: dict[str, Any] = {
    "marker": "o",
    "markersize": 2.8,
    "markeredgewidth": 0.6,
    "fillstyle": "none",
    "linestyle": "",
}
_MARKS = {"diverged": ("×", "runs diverged"), "blown_up": ("!", "runs blew up")}


def series(rows: Sequence[Row], key: str) -> tuple[Styles, dict[str, Artist]]:
    """The style of each value of the column `key`, and their legend."""
    values = list(dict.fromkeys(row[key] for row in rows))
    if key == "gamma":
        values.sort()
    styles = dict(zip(values, canvas.styles(len(values), ordered=key == "gamma"), strict=True))
    return styles, {_text(key, value): Line2D([], [], **style) for value, style in styles.items()}


def trouble_marks(row: Row) -> str:
    """Such as "×2 !3", for two runs that diverged and three that blew up."""
    return " ".join(f"{mark}{row[key]}" for key, (mark, _) in _MARKS.items() if row.get(key))


def marks_legend(rows: Sequence[Row], scales: Iterable[Scale]) -> dict[str, Artist]:
    """What the dots of single seeds, the arrowheads and the `trouble_marks` mean, where there are any."""
    legend: dict[str, Artist] = {}
    if any(row.get("single_seeds") for row in rows):
        thin = {"linewidth": 0.5} if CLOCKS & rows[0].keys() else SINGLE_SEED
        legend["single seeds"] = Line2D([], [], color=GREY, **thin)
    if any(scale.cuts_an_interval for scale in scales):
        legend["interval goes on"] = Line2D([], [], color=GREY, **arrowhead())
    for key, (mark, meaning) in _MARKS.items():
        if any(row.get(key) for row in rows):
            legend[f"{mark}n: {meaning}"] = Line2D([], [], linestyle="")
    return legend


@dataclass(frozen=True)
class Lines:
    """Draws a line for each value of the column `series`, in a panel for each combination of `panel`.

    A row holds a `measure` with its `mean`, `low` and `high`. `x` names a numeric column. A row whose `x` is
    None is a baseline, drawn as a dashed level. Any of the `CLOCKS` stands for whichever a panel's rows have.
    Panels whose y axes have the same name share one scale.
    """

    x: str
    series: str
    panel: tuple[str, ...] = ("measure",)
    x_label: str = ""
    y_label: str = ""
    columns: int = 3
    height: float = 1.75
    width: float = canvas.WIDTH
    name_series: bool = True
    unit: float = 1.0
    """The size of an ordinary value. An axis that must reach far beyond it turns logarithmic."""
    random_levels: Mapping[str, float] = field(default_factory=dict)
    """The random policy's success, by a row's `name`."""

    def __call__(self, rows: list[Row]) -> Canvas:
        styles, legend = series(rows, self.series)
        for name in {row[self.series] for row in rows if row[self._x([row])] is None}:
            legend[_text(self.series, name)] = Line2D([], [], color=styles[name]["color"], linestyle="--")
        if not self.name_series:
            legend = {}
        if self._random_levels(rows):
            legend["random policy"] = Line2D([], [], color=GREY, linestyle=":")
        groups = grouped(rows, *self.panel)
        titles = [
            ", ".join(_text(key, part[0][key]) for key in self.panel if key != "measure")
            for part in groups.values()
        ]
        by_name: dict[str, list[Row]] = defaultdict(list)
        for part in groups.values():
            by_name[self._y_name(part)] += part
        scales = {name: Scale(own, name, self.unit) for name, own in by_name.items()}
        legend |= marks_legend(rows, scales.values())
        figure, panels = canvas.panels(
            titles, self.columns, legend, self.height, left=0.65, gap=0.65, width=self.width
        )
        strip = max(len(self._troubled(part)) for part in groups.values())
        for axes, part in zip(panels, groups.values(), strict=True):
            x, scale = self._x(part), scales[self._y_name(part)]
            lines = grouped(part, self.series)
            for index, ((value,), line) in enumerate(lines.items()):
                self._draw_line(axes, scale, line, styles[value], index, len(lines))
            for level in self._random_levels(part):
                axes.axhline(level, color=GREY, linestyle=":", linewidth=1.1)
            xs = {row[x] for row in rows if row.get(x) is not None}
            if x in CLOCKS:
                time_axis(axes, xs, x)
            elif x == "gamma":
                gamma_axis(axes, xs)
            else:
                number_axis(axes, xs, self.x_label or x)
            scale.fit(axes, "y")
            if strip:
                self._count_trouble(axes, part, styles, strip)
        return figure

    def _x(self, rows: Sequence[Row]) -> str:
        return (CLOCKS & rows[0].keys()).pop() if self.x in CLOCKS else self.x

    def _y_name(self, rows: Sequence[Row]) -> str:
        return self.y_label or label(rows[0]["measure"])

    def _random_levels(self, rows: Sequence[Row]) -> list[float]:
        names = {row["name"] for row in rows if row["measure"] == "success_rate"}
        return sorted({self.random_levels[name] for name in names if name in self.random_levels})

    def _draw_line(
        self, axes: Axes, scale: Scale, line: list[Row], style: dict[str, Any], index: int, count: int
    ) -> None:
        x, colour = self._x(line), style["color"]
        if line[0][x] is None:
            self._draw_baseline(axes, scale, line[0], colour)
            return
        line = sorted(line, key=lambda row: row[x])
        xs, mean = [row[x] for row in line], [row["mean"] for row in line]
        low, high = scale.intervals(line)
        place: Transform = axes.transData
        if x in CLOCKS and len(line) > 1:
            every = max(1, len(xs) // 6)  # a few markers, staggered between the lines
            axes.plot(xs, mean, markevery=(index % every, every) if self.name_series else [], **style)
            axes.fill_between(xs, low, high, color=colour, alpha=0.15, linewidth=0)
            if line[0].get("single_seeds"):
                seeds = [row["single_seeds"] for row in line]
                faint = min(0.45, 4 / len(seeds[0]))  # so that many seeds do not drown the mean
                axes.plot(xs, seeds, color=colour, linewidth=0.5, alpha=faint, zorder=1.5)
        else:
            # Each line stands a little aside, or one's bars would hide another's.
            aside = min(2.5, 8 / count) * (index - (count - 1) / 2)
            place = offset_copy(axes.transData, cast(Canvas, axes.figure), x=aside, units="points")
            axes.plot(xs, mean, transform=place, **style)
            axes.vlines(xs, low, high, color=colour, linewidth=1, alpha=0.7, transform=place)
            if seeds := [(row[x], value) for row in line for value in row.get("single_seeds", ())]:
                axes.plot(*np.transpose(seeds), color=colour, alpha=0.7, transform=place, **SINGLE_SEED)
        scale.mark_cuts(axes, "y", xs, line, color=colour, transform=place)

    @staticmethod
    def _draw_baseline(axes: Axes, scale: Scale, row: Row, colour: Any) -> None:
        axes.axhline(row["mean"], color=colour, linestyle="--", linewidth=1.1)
        if np.isfinite(row["low"]):
            axes.axhspan(*np.ravel(scale.intervals([row])), color=colour, alpha=0.1, linewidth=0)
        seeds = row.get("single_seeds", ())
        at_the_left = axes.get_yaxis_transform()
        axes.plot([0.02] * len(seeds), seeds, color=colour, alpha=0.7, transform=at_the_left, **SINGLE_SEED)
        scale.mark_cuts(axes, "y", [0.02], [row], color=colour, transform=at_the_left)

    def _troubled(self, part: list[Row]) -> list[list[Row]]:
        """Of each line in which runs went wrong, the rows that say so."""
        lines = list(grouped(filter(trouble_marks, part), self.series).values())
        return lines[:1] if self.series == "measure" else lines  # Lines of measures are about the same runs.

    def _count_trouble(self, axes: Axes, part: list[Row], styles: Styles, strip: int) -> None:
        """In a `strip` of so many lines above the data, since a point whose runs have all diverged has no height."""
        x, step = self._x(part), min(0.12 / self.height, 0.5 / strip)
        scale = axes.yaxis.get_transform()
        bottom, top = scale.transform(np.array(axes.get_ylim()))
        axes.set_yticks([y for y in axes.get_yticks() if axes.get_ylim()[0] <= y <= axes.get_ylim()[1]])
        raised = bottom + (top - bottom) / (1 - step * strip)
        axes.set_ylim(*scale.inverted().transform(np.array([bottom, raised])))
        for index, line in enumerate(self._troubled(part)):
            for row in line[-1:] if x in CLOCKS else line:
                is_baseline = row[x] is None
                axes.text(
                    0.02 if is_baseline else row[x],
                    1 - step * index,
                    trouble_marks(row),
                    color=styles[row[self.series]]["color"],
                    transform=axes.transAxes if is_baseline else axes.get_xaxis_transform(),
                    horizontalalignment="left" if is_baseline else "center",
                    verticalalignment="top",
                    size=7.5,
                )


def _text(column: str, value: Any) -> str:
    if column == "gamma":
        return f"γ = {show(value)}"
    return label(value) if column == "measure" else str(value)
