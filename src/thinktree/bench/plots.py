"""The page's figures, as SVG."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from thinktree.bench.diagnosis import CAUSES
from thinktree.bench.tables import THRESHOLDS, tables, title
from thinktree.core.records import Record
from thinktree.core.text import clip, printable

WIDTH = 4.4  # inches

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a")  # apart for the colour-blind
_MARKERS = "osD^vP"
_GREY = "#7b828c"
_DASHES = (":", "--", "-.")
_AXES = {"tokens": "tokens a run", "usd": "dollars a run", "seconds": "seconds a run", "nodes": "thoughts a run"}
_STYLE: Any = {
    "text.parse_math": False,
    "svg.hashsalt": "thinktree",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "legend.frameon": False,
}


def figures(summary: Record) -> dict[str, list[str]]:
    """By the title of the table that they belong under. Each is narrow enough to be read on a phone."""
    drawn: dict[str, list[str]] = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of glyphs that its font lacks
        for name, figure in _figures(summary) if summary["arms"] else ():
            text = io.StringIO()
            figure.savefig(text, format="svg", metadata={"Date": None}, transparent=True)
            drawn.setdefault(name, []).append(text.getvalue())
    return drawn


def _figures(summary: Record) -> Iterator[tuple[str, Figure]]:
    arms = summary["arms"]
    free = [arm for arm in arms if arm["role"] == "control" and not arm["tokens"]["value"]]
    for unit in _AXES:
        if any(arm[unit] and arm[unit]["value"] for arm in arms if arm not in free):
            yield tables(summary)[0].title, _accuracy(summary, unit, free)
    if curves := [arm for arm in arms if arm["thresholds"] and len(arm["thresholds"]["points"]) > 1]:
        yield THRESHOLDS, _kept(curves, arms)
    if curves := [arm for arm in curves if "escalated" in arm["thresholds"]["points"][0]]:
        yield THRESHOLDS, _escalated(curves, arms)
    if any(any(arm["failures"].values()) for arm in arms):
        yield "Why runs failed", _failures(arms)
    if any(arm["judge"] and arm["judge"]["calibration"] and arm["role"] == "method" for arm in arms):
        yield "Judges", _calibration(arms)


def _label(arm: Record) -> str:
    return printable(clip(title(arm), 46))


def _look(place: int) -> Record:
    return {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place // len(_COLOURS) % len(_MARKERS)]}


def _figure(entries: int) -> tuple[Figure, Any]:
    """With room for a legend beneath."""
    figure = Figure((WIDTH, 2.9 + 0.22 * entries), layout="constrained")
    axes = figure.subplots()
    axes.grid(axis="y", alpha=0.2)
    return figure, axes


def _finished(figure: Figure) -> Figure:
    figure.legend(loc="outside lower left")
    return figure


def _accuracy(summary: Record, unit: str, free: list[Record]) -> Figure:
    arms, costs = summary["arms"], []
    figure, axes = _figure(len(arms) + 1)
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
    axes.set(xlabel=_AXES[unit], ylabel=f"% {summary['measure']}, with its 95% interval", ylim=(-3, 103))
    return _finished(figure)


def _kept(curves: list[Record], arms: list[Record]) -> Figure:
    figure, axes = _figure(len(curves))
    for arm in curves:
        points = [(100 * p["kept"], 100 * p["accuracy"]["value"]) for p in arm["thresholds"]["points"] if p["accuracy"]]
        axes.plot(*zip(*points, strict=True), label=_label(arm), **_look(arms.index(arm)))
    axes.set(xlabel="% of rows kept, as the threshold falls", ylabel="% of those right", xlim=(0, 103))
    return _finished(figure)


def _escalated(curves: list[Record], arms: list[Record]) -> Figure:
    figure, axes = _figure(len(curves))
    unit = "usd" if curves[0]["thresholds"]["points"][-1]["escalated"]["usd"] else "seconds"
    for arm in curves:
        points = {
            p["below"]: (p["escalated"][unit], 100 * p["escalated"]["accuracy"]["value"])
            for p in arm["thresholds"]["points"]
        }
        axes.plot(*zip(*points.values(), strict=True), label=_label(arm), **_look(arms.index(arm)))
        for below, point in points.items():
            axes.annotate(f"{below:g}", point, (4, -10), textcoords="offset points", fontsize=8)
    axes.set(xlabel=f"{_AXES[unit]}, at each threshold", ylabel="% right with the second model")
    return _finished(figure)


def _failures(arms: list[Record]) -> Figure:
    figure = Figure((WIDTH, 1.8 + 0.45 * len(arms)), layout="constrained")
    axes, left = figure.subplots(), [0.0] * len(arms)
    for cause, colour in zip(CAUSES, _COLOURS, strict=False):
        if any(shares := [100 * arm["failures"][cause] / arm["runs"] for arm in arms]):
            axes.barh(range(len(arms)), shares, 0.7, left, color=colour, label=cause)
            left = [before + share for before, share in zip(left, shares, strict=True)]
    axes.set_yticks(range(len(arms)), [textwrap.fill(_label(arm), 20) for arm in arms], fontsize=9)
    axes.set(xlabel="% of runs", xlim=(0, 100), ylim=(len(arms) - 0.4, -0.6))
    figure.legend(loc="outside lower left", ncols=2)
    return figure


def _calibration(arms: list[Record]) -> Figure:
    figure, axes = _figure(len(arms))
    axes.plot([0, 1], [0, 1], ":", color=_GREY, label="perfectly calibrated")
    for place, arm in enumerate(arms):
        if arm["role"] == "method" and (bins := arm["judge"] and arm["judge"]["calibration"]):
            axes.plot([b["score"] for b in bins], [b["good"] for b in bins], label=_label(arm), **_look(place))
    axes.set(xlabel="the judge's score", ylabel="share of states that are good", aspect="equal")
    return _finished(figure)
