"""What a Matplotlib figure shows, as plain data, in the form that E2B's and Cloudflare's clients read."""

from __future__ import annotations

import re
import sys
from typing import Any

# More would crowd the figure's own picture out of a cell's results.
MOST_POINTS = 50_000

Chart = dict[str, Any]


def unit_of(label: str) -> str | None:
    found = re.search(r"\s\((.*?)\)|\[(.*?)\]", label)
    return (found[1] or found[2] or None) if found else None


def labels_of(axes: Any, *, swapped: bool = False) -> Chart:
    x, y = (axes.get_ylabel(), axes.get_xlabel()) if swapped else (axes.get_xlabel(), axes.get_ylabel())
    return {"x_label": x or None, "y_label": y or None, "x_unit": unit_of(x), "y_unit": unit_of(y)}


def holds_dates(axis: Any) -> bool:
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    return re.search("Date|Period", type(converter).__name__) is not None


def values_on(axis: Any, numbers: Any) -> list[Any]:
    if not holds_dates(axis):
        return [float(number) for number in numbers]
    # pandas plots a regular series by the number of its period.
    period = getattr(axis, "freq", None) or getattr(axis.axes, "freq", None)
    if period is not None:
        return [sys.modules["pandas"].Period(ordinal=int(n), freq=period).start_time.isoformat() for n in numbers]
    return [sys.modules["matplotlib.dates"].num2date(number).replace(tzinfo=None).isoformat() for number in numbers]


def tick_labels(axis: Any) -> list[str]:
    return [label.get_text() for label in axis.get_ticklabels()]


def ticks_of(name: str, axis: Any) -> Chart:
    ticks, labels = list(axis.get_ticklocs()), tick_labels(axis)
    scale = axis.get_scale()
    if holds_dates(axis):
        scale = "datetime"
    elif scale == "linear" and ticks == list(range(len(ticks))) and labels != [str(i) for i in range(len(ticks))]:
        scale = "categorical"
    return {f"{name}_ticks": values_on(axis, ticks), f"{name}_tick_labels": labels, f"{name}_scale": scale}


def point_chart(kind: str, axes: Any, series: list[tuple[str, Any]]) -> Chart:
    if sum(len(points) for _, points in series) > MOST_POINTS:
        raise OverflowError
    elements = [
        {"label": label, "points": list(zip(values_on(axes.xaxis, xy[:, 0]), values_on(axes.yaxis, xy[:, 1])))}
        for label, xy in series
    ]
    ticks = {**ticks_of("x", axes.xaxis), **ticks_of("y", axes.yaxis)}
    return {"type": kind, **labels_of(axes), **ticks, "elements": elements}


def is_guide(line: Any) -> bool:
    xy = line.get_xydata()
    return len(xy) == 2 and bool((xy[0] == xy[1]).any())


def name_of(artist: Any, otherwise: str) -> str:
    label = artist.get_label()
    return otherwise if not label or label.startswith("_") else str(label)


def label_near(axis: Any, position: float) -> str:
    pairs = zip(axis.get_ticklocs(), tick_labels(axis))
    return min(pairs, key=lambda pair: abs(pair[0] - position), default=(0, ""))[1]


def bar_chart(axes: Any) -> Chart:
    flat = all(getattr(group, "orientation", None) == "horizontal" for group in axes.containers)
    elements = [
        {
            "label": label_near(axes.yaxis if flat else axes.xaxis, bar.get_center()[int(flat)]),
            "group": name_of(group, f"Group {i}"),
            "value": float(bar.get_width() if flat else bar.get_height()),
        }
        for i, group in enumerate(axes.containers)
        for bar in group
    ]
    return {"type": "bar", **labels_of(axes, swapped=flat), "elements": elements}


def box_chart(axes: Any) -> Chart:
    """Each box has lines of its own: two whiskers, a median across it, and its outliers as bare markers."""
    boxes = [patch.get_path().get_extents().get_points() for patch in axes.patches]
    strokes = [line.get_xydata() for line in axes.lines if line.get_linestyle() != "None"]
    dots = [point for line in axes.lines if line.get_linestyle() == "None" for point in line.get_xydata()]
    # The first stroke is a whisker, which begins in the middle of its box's edge.
    flat = abs(strokes[0][0][0] - boxes[0][:, 0].mean()) > abs(strokes[0][0][1] - boxes[0][:, 1].mean())
    across, along = int(flat), int(not flat)
    elements = []
    for box in boxes:
        low, high = box[:, across]
        own = [xy for xy in strokes if low <= xy[:, across].mean() <= high]
        ends = [float(value) for xy in own for value in xy[:, along]]
        median = max(own, key=lambda xy: abs(xy[0][across] - xy[-1][across]))
        elements.append(
            {
                "label": label_near(axes.yaxis if flat else axes.xaxis, (low + high) / 2),
                "min": min(ends),
                "first_quartile": float(box[0][along]),
                "median": float(median[0][along]),
                "third_quartile": float(box[1][along]),
                "max": max(ends),
                "outliers": [float(dot[along]) for dot in dots if low <= dot[across] <= high],
            }
        )
    return {"type": "box_and_whisker", **labels_of(axes, swapped=bool(flat)), "elements": elements}


def body_of(axes: Any) -> Chart:
    lines = [line for line in axes.lines if not is_guide(line)]
    kinds = {type(each).__name__ for each in (*axes.patches, *axes.collections, *axes.images)}
    if axes.lines and not kinds:
        return point_chart("line", axes, [(name_of(e, f"Line {i}"), e.get_xydata()) for i, e in enumerate(lines)])
    if axes.lines and kinds == {"PathPatch"}:
        return box_chart(axes)
    if not lines and kinds == {"PathCollection"}:
        return point_chart("scatter", axes, [(each.get_label(), each.get_offsets()) for each in axes.collections])
    if not lines and kinds == {"Wedge"}:
        slices = [
            {"label": each.get_label(), "angle": round(float(abs(each.theta2 - each.theta1)), 4), "radius": each.r}
            for each in axes.patches
        ]
        return {"type": "pie", "elements": slices}
    if not lines and kinds == {"Rectangle"} and axes.containers:
        return bar_chart(axes)
    return {"type": "unknown", "elements": []}


def chart_of(value: Any) -> Chart | None:
    figures = sys.modules.get("matplotlib.figure")
    if figures is None or not isinstance(value, figures.Figure) or not value.axes:
        return None
    try:
        charts = [{"title": axes.get_title() or None, **body_of(axes)} for axes in value.axes]
        if len(charts) == 1:
            return charts[0]
        return {"type": "superchart", "title": value.get_suptitle() or None, "elements": charts}
    except Exception:
        # A figure can hold anything, and its picture must not depend on this.
        return None
