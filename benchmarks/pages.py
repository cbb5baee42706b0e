"""Write the tables of figures in the README and in docs/benchmarks.md from the data file.

A page marks each table's place with the lines `<!-- table: NAME -->` and `<!-- end -->`.
"""

import re
import statistics
from collections.abc import Callable

from benchmarks import results
from benchmarks.harness import Row
from benchmarks.results import ROOT, Run
from benchmarks.tables import advantages, by_work, listing, markdown, mean_advantage, ranges, summary, times

PAGES = (ROOT / "README.md", ROOT / "docs/benchmarks.md")
_PLACE = re.compile(r"(<!-- table: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_SPEED_UNITS = ("s", "ms", "µs", "/s")
_STAGES = {"Training": " fit", "10,000 rows": " 10,000 rows", "One row": " one row"}
_AUTO, _QUICK_AUTO, _BOOSTING = (f"{job}, recorded tables" for job in ("auto in 30 s", "auto in 5 s", "job boosting"))

# The README's lines: what is compared, the peers, the suite, and the pattern of the works
_HEADLINE_LOSSES = (
    ("Test loss of `auto`, the default, in 30 s", "AutoGluon in 60 s", "quality", f"{_AUTO}: loss"),
    ("Test loss of one boosted model", "CatBoost", "quality", f"{_BOOSTING}: loss"),
)
_HEADLINE_SPEEDS = (
    ("Training boosted trees, default settings", "LightGBM, XGBoost, scikit-learn", "library", "boosting fit"),
    ("Training boosted trees, varied settings", "LightGBM, XGBoost, scikit-learn", "boosting", "boosting as it is.*"),
    ("Training a random forest", "oneDAL, scikit-learn", "library", "forest fit"),
    ("Training a kernel SVM", "LIBSVM, oneDAL", "svm", "SV[CR] fit"),
    ("Predicting 10,000 rows with trees", "Those libraries, ONNX Runtime", "library", "(forest|boosting) 10,000 rows"),
    ("Predicting one row with trees", "Those libraries, ONNX Runtime", "library", "(forest|boosting) one row"),
    ("Answering requests over HTTP", "MLServer with ONNX Runtime", "serving_http", "HTTP requests"),
    ("Answering requests over gRPC", "MLServer with ONNX Runtime", "serving", "gRPC requests"),
)
# The columns of the table of quality: the title, the work, and the decimal places
_QUALITY_COLUMNS = (
    ("`auto` in 30 s, over AutoGluon", f"{_AUTO}: loss", 3),
    ("`auto` in 5 s, over AutoGluon", f"{_QUICK_AUTO}: loss", 3),
    ("`boosting`, over CatBoost", f"{_BOOSTING}: loss", 3),
    ("Its time, over CatBoost's", f"{_BOOSTING}: time", 2),
    ("`auto`: recorded loss over test loss", f"{_AUTO}: recorded score", 2),
    ("`auto`: one row, in µs", f"{_AUTO}: one row", 0),
)

Runs = dict[str, Run]


def select(runs: Runs, suites: str, works: str = ".*") -> list[Row]:
    """The rows of the suites, which are separated by spaces, whose work matches the pattern."""
    rows = (row for suite in suites.split() if suite in runs for row in runs[suite].rows)
    return [row for row in rows if re.fullmatch(works, row.work)]


def headline(runs: Runs) -> str:
    wordings: list[tuple[tuple, Callable[[float], str]]] = [
        (_HEADLINE_LOSSES, lambda mean: f"{abs(1 - 1 / mean):.0%} {'lower' if mean > 1 else 'higher'}"),
        (_HEADLINE_SPEEDS, lambda mean: f"{mean:.1f} times as fast"),
    ]
    lines = [
        [title, peers, worded(statistics.geometric_mean(found)), len(found)]
        for entries, worded in wordings
        for title, peers, suite, works in entries
        if (found := advantages(select(runs, suite, works)))
    ]
    return markdown(["Work", "Beside the best of", "Hedgerow is", "Cases"], lines)


def stages(rows: list[Row]) -> str:
    """A line for each model, with its advantage in training and in the two kinds of prediction."""
    groups = by_work(rows)
    models = [work.removesuffix(" fit") for work in groups if work.endswith(" fit")]
    lines = ([model, *(mean_advantage(groups.get(model + end, [])) for end in _STAGES.values())] for model in models)
    return markdown(["Model", *_STAGES], lines)


def quality(runs: Runs) -> str:
    """A line for each table. Losses and the time of `boosting` are given as shares of the peer's."""
    groups = by_work(select(runs, "quality"))
    columns = {}
    for title, work, digits in _QUALITY_COLUMNS:
        if values := {row.case: row.ours / (row.theirs or 1) for row in groups.get(work, ())}:
            values["**Geometric mean**"] = statistics.geometric_mean(values.values())
            columns[title] = {name: f"{value:.{digits}f}" for name, value in values.items()}
    names = next(iter(columns.values()), ())
    return markdown(["Table", *columns], ([name, *(column[name] for column in columns.values())] for name in names))


def scores(rows: list[Row]) -> str:
    """A line for each algorithm, with the differences of its test scores from the peer's."""
    lines = []
    for work, group in by_work(rows).items():
        differences = {row.case: row.ours - row.theirs for row in group}
        ends = (end(differences, key=differences.__getitem__) for end in (min, max))
        middle = f"{statistics.median(differences.values()):+.4f}"
        lines.append([work, group[0].peer, len(group), middle, *(f"{differences[at]:+.4f} on {at}" for at in ends)])
    return markdown(["Work", "Beside", "Tables", "Median difference", "Worst", "Best"], lines)


def lost(runs: Runs) -> str:
    """Every timed case in which another product is faster."""
    lines = [
        [f"`{suite}`", row.work, row.case, row.peer, times(row.advantage)]
        for suite, run in runs.items()
        for row in run.rows
        if row.unit in _SPEED_UNITS and (row.advantage or 1) < 1 and not row.peer.startswith("our")
    ]
    return markdown(["Suite", "Work", "Case", "Peer", "Advantage"], lines)


def provenance(runs: Runs) -> str:
    suites: dict[tuple[str, str, str], list[str]] = {}
    for suite, run in runs.items():
        suites.setdefault((run.version, run.date, run.processor), []).append(f"`{suite}`")
    lines = ([*on, ", ".join(names)] for on, names in suites.items())
    return markdown(["Release or commit", "Date", "Processor", "Suites"], lines)


def tables(runs: Runs) -> dict[str, str]:
    return {
        "headline": headline(runs),
        "quality": quality(runs),
        "scores": scores(select(runs, "accuracy", ".* score")),
        "other losses": summary(select(runs, "boosting", "deviance.*") + select(runs, "columns", "log loss.*")),
        "intervals": ranges(select(runs, "intervals") + select(runs, "accuracy", ".* interval .*")),
        "false alarms": ranges(select(runs, "drift", "quiet.*")),
        "changes": markdown(
            ["Change", "Named within 1,000 rows"],
            (
                [row.case, f"{row.ours:.0f}%"]
                for row in sorted(select(runs, "drift", "named.*"), key=lambda row: -row.ours)
            ),
        ),
        "library": stages(select(runs, "library")),
        "shapes": stages(select(runs, "shapes")),
        "more speeds": summary(
            select(runs, "boosting", "boosting.*")
            + select(runs, "svm", ".*(fit|prediction|row)")
            + select(runs, "interop")
            + select(runs, "columns", "text.*|encoding.*")
        ),
        "growth and memory": listing(
            select(runs, "shapes", "ten times.*") + select(runs, "svm columns", ".*peak memory.*")
        ),
        "interfaces": summary(select(runs, "interfaces files")),
        "start": listing(select(runs, "interfaces", "start-up") + select(runs, "start")),
        "serving": listing(select(runs, "serving serving_http monitoring")),
        "console": ranges(select(runs, "console")),
        "jobs": listing(select(runs, "fleet soak")),
        "versions": summary(select(runs, "versions")),
        "lost": lost(runs),
        "provenance": provenance(runs),
    }


def filled(page: str, runs: Runs) -> str:
    made = tables(runs)
    return _PLACE.sub(lambda place: f"{place[1]}\n{made[place[2]]}\n\n{place[3]}", page)


def write() -> None:
    runs = results.read()
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8"), runs), encoding="utf-8")


if __name__ == "__main__":
    write()
