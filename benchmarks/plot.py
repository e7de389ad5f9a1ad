"""Draw nmfsc's error against time, beside torchnmf's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def error_against_time(cases: Mapping[str, Any], path: Path) -> None:
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    panels = figure.subplots(2, len(cases) // 2, sharex=True)
    for axes, (name, case) in zip(panels.flat, cases.items(), strict=True):
        axes.plot(*zip(*case["trace"], strict=True), "o-", ms=3, label="nmf-study")
        axes.plot(*zip(*case["peer_trace"], strict=True), "--", label="torchnmf")
        low = min(case["default_error"], case["peer_error"])
        high = max(1.25 * case["peer_error"], case["peer_trace"][0][1])
        axes.set(xscale="log", ylim=(low - 0.05 * (high - low), high))
        axes.set_title(name, fontsize=10)
    figure.legend(handles=panels[0, 0].lines, loc="outside upper center", ncols=2, frameon=False)
    figure.supxlabel("seconds on one thread", fontsize=10)
    figure.supylabel("relative error", fontsize=10)
    figure.savefig(path, dpi=110)
