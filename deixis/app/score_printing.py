"""The output of `eval` and `score`."""

import json
from typing import Any

from deixis.app import printing

_MIN_NAME_WIDTH = 26
_CAPTION_SUFFIXES = ("", "@0.25", "@0.5")


def print_scores(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(summary), flush=True)
        return
    from deixis.engine.evaluation.comparison import format_difference

    width = max([_MIN_NAME_WIDTH, *(len(name) + 1 for name in (*summary["subsets"], *summary["causes"]))])
    _print_metrics(summary, width)
    if summary["causes"]:
        printing.line("")
        printing.line(f"{'cause':{width}}{'cases':>8}{'if fixed':>10}")
    for name, cause in summary["causes"].items():
        printing.line(f"{name:{width}}{cause['count']:8,}{cause['gain']:+10.2f}")

    remarks = []
    if "objects" in summary:
        remarks.append(f"The model chose among the {summary['objects']} objects.")
    if model_counts := summary.get("models"):
        remarks.append(f"Answered by: {', '.join(f'{name} ({count:,})' for name, count in model_counts.items())}.")
    if change := summary.get("against"):
        counts = f"{change['fixed']:,} fixed, {change['broke']:,} broke"
        remarks.append(f"Against the other run: {counts}; {format_difference(change)}.")
    if remarks := remarks + summary["notes"]:
        for remark in ["", *remarks]:
            printing.line(remark)


def _print_metrics(summary: dict[str, Any], width: int) -> None:
    """Print a row for each subset, the metrics that no subset has, and a row for each metric of captions."""
    subsets = summary["subsets"]
    metrics = dict(summary["metrics"])
    caption_rows = {
        name: [metrics.pop(name + suffix) for suffix in _CAPTION_SUFFIXES]
        for name in summary["metrics"]
        if name != "acc" and name + _CAPTION_SUFFIXES[-1] in metrics
    }
    columns = list(dict.fromkeys(name for subset in subsets.values() for name in subset["metrics"]))
    if columns:
        printing.line(f"{'':{width}}{'cases':>8}" + "".join(f"{name:>10}" for name in columns))
        for name, group in [("all", summary), *subsets.items()]:
            values = group["metrics"]
            cells = (f"{values[column]:10.2f}" if column in values else " " * 10 for column in columns)
            printing.line(f"{name:{width}}{group['count']:8,}{''.join(cells)}")
    else:
        printing.line(f"{'cases':{width}}{summary['count']:8,}")
    for name, value in metrics.items():
        if name not in columns:
            printing.line(f"{name:{width}}{value:8.2f}")
    if caption_rows:
        printing.line("")
        printing.line(f"{'captions':{width - 2}}" + "".join(f"{name or 'any box':>10}" for name in _CAPTION_SUFFIXES))
    for name, row in caption_rows.items():
        printing.line(f"{name:{width - 2}}" + "".join(f"{value:10.2f}" for value in row))
