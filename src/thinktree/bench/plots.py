"""The page's figures, as SVG."""

import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from thinktree.bench.diagnosis import CAUSES
from thinktree.bench.tables import title
from thinktree.core.records import Record
from thinktree.core.text import clip, printable

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a")  # apart for the colour-blind
_MARKERS = "osD^vP"
_GREY = "#7b828c"
_DASHES = (":", "--", "-.")
_AXES = {"tokens": "tokens a run", "usd": "dollars a run", "seconds": "seconds a run", "nodes": "nodes a run"}
_STYLE: Any = {
    "text.parse_math": False,
    "svg.hashsalt": "thinktree",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "legend.frameon": False,
}


def figures(summary: Record) -> dict[str, str]:
    """By the title of the table that each belongs under."""
    drawn = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of glyphs that its font lacks
        for name, figure in _figures(summary) if summary["arms"] else ():
            text = io.StringIO()
            figure.savefig(text, format="svg", metadata={"Date": None})
            drawn[name] = text.getvalue()
    return drawn


def _figures(summary: Record) -> Iterator[tuple[str, Figure]]:
    arms = summary["arms"]
    yield "Accuracy", _accuracy(summary)
    if any(any(arm["failures"].values()) for arm in arms):
        yield "Why runs failed", _failures(arms)
    if any(arm["judge"] and arm["judge"]["calibration"] and arm["role"] == "method" for arm in arms):
        yield "Judges", _calibration(arms)


def _label(arm: Record) -> str:
    return printable(clip(title(arm), 50))


def _look(place: int) -> Record:
    return {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place // len(_COLOURS) % len(_MARKERS)]}


def _accuracy(summary: Record) -> Figure:
    arms = summary["arms"]
    free = [arm for arm in arms if arm["role"] == "control" and not arm["tokens"]["value"]]
    units = [unit for unit in _AXES if any(arm[unit] and arm[unit]["value"] for arm in arms if arm not in free)]
    figure = Figure((10, 3.6 + 0.22 * -(-(len(arms) + 1) // 3)), layout="constrained")
    panels = figure.subplots(1, len(units) or 1, sharey=True, squeeze=False)[0]
    for axes, unit in zip(panels, units, strict=False):
        costs = []
        if unit == "tokens" and len(curve := summary["voting"]) > 1:
            costs = [point["tokens"] for point in curve]
            low, mid, high = ([100 * p["accuracy"][key] for p in curve] for key in ("low", "value", "high"))
            axes.fill_between(costs, low, high, color=_GREY, alpha=0.13, linewidth=0)
            axes.plot(costs, mid, color="#333", linewidth=1.2, label=f"voting with 1 to {len(curve)} chains")
        for place, arm in enumerate(arms):
            low, mid, high = (100 * arm["accuracy"][key] for key in ("low", "value", "high"))
            if arm in free:
                line = _DASHES[free.index(arm) % 3]
                axes.axhline(mid, color=_GREY, linestyle=line, linewidth=1 + free.index(arm) // 3, label=_label(arm))
            elif cost := arm[unit]["value"]:
                costs.append(cost)
                hollow = {} if arm["role"] == "method" else {"markerfacecolor": "white"}
                reach = [[mid - low], [high - mid]]
                axes.errorbar(cost, mid, reach, linestyle="", capsize=3, label=_label(arm), **_look(place), **hollow)
        if min(costs) > 0 and max(costs) > 20 * min(costs):
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(numticks=5))
            axes.xaxis.set_minor_formatter(NullFormatter())
        else:
            axes.set_xlim(0, 1.1 * max(costs))
            axes.locator_params("x", nbins=4)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.0f}" if x >= 1000 else f"{x:g}"))
        axes.set(xlabel=_AXES[unit], ylim=(-3, 103))
        axes.grid(axis="y", alpha=0.2)
    panels[0].set_ylabel("% right, with its 95% interval")
    entries = {name: mark for axes in panels for mark, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=3)
    return figure


def _failures(arms: list[Record]) -> Figure:
    figure = Figure((10, 1.3 + 0.3 * len(arms)), layout="constrained")
    axes, left = figure.subplots(), [0.0] * len(arms)
    for cause, colour in zip(CAUSES, _COLOURS, strict=False):
        if any(shares := [100 * arm["failures"][cause] / arm["runs"] for arm in arms]):
            axes.barh(range(len(arms)), shares, 0.7, left, color=colour, label=cause)
            left = [before + share for before, share in zip(left, shares, strict=True)]
    axes.set_yticks(range(len(arms)), [_label(arm) for arm in arms])
    axes.set(xlabel="% of runs", xlim=(0, 100), ylim=(len(arms) - 0.4, -0.6))
    figure.legend(loc="outside lower center", ncols=len(CAUSES))
    return figure


def _calibration(arms: list[Record]) -> Figure:
    figure = Figure((10, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color=_GREY, label="perfectly calibrated")
    for place, arm in enumerate(arms):
        if arm["role"] == "method" and (bins := arm["judge"] and arm["judge"]["calibration"]):
            axes.plot([b["score"] for b in bins], [b["good"] for b in bins], label=_label(arm), **_look(place))
    axes.set(xlabel="the judge's score", ylabel="share of states that are good", aspect="equal")
    axes.legend(loc="center left", bbox_to_anchor=(1.05, 0.5))
    return figure
