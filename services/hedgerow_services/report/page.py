"""The report as one HTML page, with no script and nothing to fetch."""

from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hedgerow.catalogue import is_single_tree
from hedgerow.errors import InputError
from hedgerow.selection.decision import inner_model
from hedgerow_services.report import charts, tree
from hedgerow_services.report.boundary import boundary
from hedgerow_services.report.data import FORMAT
from hedgerow_services.report.figures import Panel, report_style
from hedgerow_services.report.wording import figure
from hedgerow_services.store.records import VersionRecord, rule_in_words

_MOST_CLASSES_IN_A_NARROW_PANEL = 10

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"figure": figure, "in_words": rule_in_words}


def render_page(
    record: VersionRecord, data: dict[str, Any] | None, load_model: Callable[[], Any], columns: Sequence[str] | None
) -> str:
    return whole_page(record, render_sections(record, data, load_model, columns))


def whole_page(record: VersionRecord, sections: str) -> str:
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    return _TEMPLATES.get_template("page.html").render(record=record, sections=Markup(sections), style=Markup(style))


def render_sections(
    record: VersionRecord, data: dict[str, Any] | None, load_model: Callable[[], Any], columns: Sequence[str] | None
) -> str:
    """`data` is what the job stored, which an imported model lacks. The model is loaded only if it is drawn."""
    data = data or {}
    if data.get("format", FORMAT) > FORMAT:
        raise InputError("a later release stored this report: upgrade Hedgerow")
    if columns and "sample" not in data:
        raise InputError("--columns applies only to a kernel model that a job trained")
    with report_style():
        panels, outline = [], None
        if "sample" in data and (drawn := boundary(load_model(), data["sample"], columns)):
            panels.append(drawn._replace(method="published"))
        panels += _panels(record, data)
        if is_single_tree(record.algorithm):
            nodes = inner_model(load_model()).describe_nodes()
            panels.append(tree.panel(nodes, record.classes))
            outline = tree.top_of(nodes, tree.OUTLINED_ENDS)
        effects = data.get("effects", {})
        drawn_effects = charts.effects(effects, record.classes) if effects.get("columns") else []
    return _TEMPLATES.get_template("sections.html").render(
        record=record, data=data, panels=panels, outline=outline, effects=drawn_effects
    )


def _panels(record: VersionRecord, data: dict[str, Any]) -> Iterator[Panel]:
    if "confusion" in data:
        is_wide = len(data["confusion"]["counts"]) > _MOST_CLASSES_IN_A_NARROW_PANEL
        chart = charts.confusion(data["confusion"], record.classes)
        yield Panel("Confusion matrix", chart, "Counts of held-out rows.", is_wide=is_wide)
    if data.get("roc"):
        yield Panel("ROC", charts.roc(data["roc"], record.classes), "A class against the rest, with the area.")
    if curves := data.get("precision_recall"):
        caption = "With the average precision." + " Guessing gives the dotted line." * (len(curves) == 1)
        yield Panel("Precision and recall", charts.precision_recall(curves, record.classes), caption)
    if "lift" in data:
        caption = f"How many times commoner {record.positive_class} is among the highest scores than among all rows."
        yield Panel("Lift", charts.lift(data["lift"]), caption)
    if "calibration" in data:
        of = f"the positive class, {record.positive_class}" if len(record.classes) == 2 else "the likeliest class"
        bins = "count" if data["calibration"].get("equal_count") else "width"
        caption = f"Of {of}, in bins of equal {bins}. Larger points hold more rows."
        yield Panel("Calibration", charts.calibration(data["calibration"]), caption)
    if "residuals" in data:
        against, left_over = charts.residuals(data["residuals"])
        yield Panel("Actual against predicted", against, "A sample of the held-out rows.")
        yield Panel("Residuals", left_over, "A trend or a funnel is something that the model misses.")
    if "quantiles" in data:
        yield Panel(
            "Quantiles", charts.quantiles(data["quantiles"]), "Of held-out rows. Right ones lie on the diagonal."
        )
    if "importances" in data:
        n_shown, n_rows = len(data["importances"]["columns"]), data["importances"]["rows"]
        caption = f"{n_shown} of {record.width:,} columns, on {n_rows:,} rows held out from a model like this one."
        yield Panel("Permutation importance", charts.importances(data["importances"]), caption, "like")
    if curve := data.get("error_curve"):
        title = (
            f"{'Loss' if curve.get('is_loss') else 'Error'} by {'round' if curve['along'] == 'rounds' else 'tree size'}"
        )
        yield Panel(title, charts.error_curve(curve), "Of a model like this one, with rows held out.", "like")
    if search_map := charts.search_map(record.leaderboard, record.metric):
        yield Panel("Search over C and gamma", search_map, f"{record.metric}; a stronger colour is better.", "search")
