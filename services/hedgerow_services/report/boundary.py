"""A kernel model's answers over a plane through its feature space, with the rows projected onto that plane."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.colors import ListedColormap
from scipy import sparse

from hedgerow.arrays import Floats, Integers, Matrix
from hedgerow.data.cells import find_column
from hedgerow.data.schema import Schema
from hedgerow.errors import InputError
from hedgerow_services.report.data import inner_model
from hedgerow_services.report.figures import COLOURS, colour, new_axes, short, svg

_GRID = 110
_MOST_SUPPORT_VECTORS = 400
_CELLS_AT_ONCE = 1 << 22


class _Plane(NamedTuple):
    """The point at coordinates c is `origin + c @ directions`; the row x lies at `(x - origin) @ projection`."""

    origin: Floats
    directions: Floats  # (2, n_features)
    projection: Floats  # (n_features, 2)
    names: list[str]

    def place(self, rows: Floats) -> Floats:
        return np.nan_to_num(rows - self.origin) @ self.projection


def boundary(model: Any, sample: dict[str, Any], columns: Sequence[str] | None) -> tuple[Markup, str] | None:
    """The drawing and its caption; None if fewer than two features vary."""
    features, values = np.array(sample["features"]), np.array(sample["values"], float)
    typical = None if "typical" not in sample else np.array(sample["typical"], float)
    centre = np.nan_to_num(values).mean(axis=0) if typical is None else typical[features]
    plane = _choose_plane(model.schema_, features, np.where(np.isnan(values), centre, values), centre, columns)
    if plane is None:
        return None
    shown = np.isfinite(values[:, plane.projection.any(axis=1)]).any(axis=1)
    points, y = plane.place(values[shown]), np.array(sample["y"])[shown]
    padding = 0.08 * np.ptp(points, axis=0) + 1e-9
    across, up = np.meshgrid(*np.linspace(points.min(axis=0) - padding, points.max(axis=0) + padding, _GRID).T)
    on_plane = plane.origin + np.column_stack([across.ravel(), up.ravel()]) @ plane.directions
    n_parts = 1 if typical is None else 1 + len(on_plane) * len(typical) // _CELLS_AT_ONCE

    def over_grid(answer: Any) -> Any:
        parts = (_whole_rows(part, features, typical, model.schema_) for part in np.array_split(on_plane, n_parts))
        return np.concatenate([answer(part) for part in parts]).reshape(across.shape)

    axes, inner = new_axes(*plane.names, size=(7, 5)), inner_model(model)
    caption = "The other columns are held at typical values, so a projected row may lie outside its own region."
    if hasattr(model, "classes_"):
        chosen = over_grid(lambda rows: model.choose(model.predict_encoded(rows)))
        _draw_classes(axes, (across, up, chosen), points, y, model.classes_)
        if len(model.classes_) == 2 and hasattr(inner, "margin_"):
            scores = over_grid(inner.decision_function_encoded)
            axes.contour(across, up, scores, [-1, 0, 1], colors="#222", linewidths=0.9, linestyles=["--", "-", "--"])
            caption += " Dashed lines are the margins."
    else:
        surface = axes.contourf(across, up, over_grid(model.predict_encoded), 12, cmap="YlGn", alpha=0.75)
        axes.scatter(*points.T, c=y, s=14, cmap="YlGn", norm=surface.norm, edgecolors="#555", linewidths=0.3)
        axes.figure.colorbar(surface, label="prediction")
    if (vectors := getattr(inner, "support_vectors_", None)) is not None and vectors.shape[0]:
        some = vectors[:: 1 + vectors.shape[0] // _MOST_SUPPORT_VECTORS][:, features]
        placed = plane.place(some.toarray() if sparse.issparse(some) else some)
        axes.scatter(*placed.T, s=48, facecolors="none", edgecolors="#222", linewidths=0.6)
        caption += f" Rings are {len(placed):,} of the {vectors.shape[0]:,} support vectors."
    axes.set(xlim=(across.min(), across.max()), ylim=(up.min(), up.max()))
    return svg(axes), caption


def _draw_classes(axes: Any, grid: tuple[Any, Any, Any], points: Floats, y: Integers, classes: Any) -> None:
    across, up, chosen = grid
    for position in np.unique(chosen):
        region = (chosen == position).astype(float)
        axes.contourf(across, up, region, [0.5, 1.5], colors=[colour(position)], alpha=0.16)
    axes.scatter(*points.T, c=y % len(COLOURS), s=13, cmap=ListedColormap(COLOURS), vmin=-0.5, vmax=len(COLOURS) - 0.5)
    if len(classes) <= len(COLOURS):
        keys = [axes.scatter([], [], color=colour(position)) for position in range(len(classes))]
        axes.legend(keys, [short(label) for label in classes], loc="upper left", bbox_to_anchor=(1, 1))


def _choose_plane(
    schema: Schema, features: Integers, values: Floats, centre: Floats, columns: Sequence[str] | None
) -> _Plane | None:
    """Two columns, if they are chosen or there are just two; else the first principal components of the numbers."""
    spread = values.std(axis=0) * (schema.category_counts[features] == 0)
    names = {schema.features[int(features[each])].name: int(each) for each in np.flatnonzero(spread)}
    if columns or len(names) == 2:
        pair = [find_column(name, names) for name in columns or names]
        if len(set(pair)) != 2 or len(pair) != 2:
            raise InputError("--columns takes two different columns of numbers, as A,B")
        directions = np.eye(len(features))[[names[name] for name in pair]]
        return _Plane(centre * ~directions.any(axis=0), directions, directions.T, [short(name) for name in pair])
    if len(names) < 2:
        return None
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    components = np.linalg.svd((values - centre) * scale, full_matrices=False)[2][:2]
    return _Plane(
        centre, components * spread, (components * scale).T, ["principal component 1", "principal component 2"]
    )


def _whole_rows(values: Floats, features: Integers, typical: Floats | None, schema: Schema) -> Matrix:
    """Rows with these values of some features, and typical values of the others: zeros, if the rows were sparse."""
    if typical is None:
        starts = np.arange(len(values) + 1) * len(features)
        return sparse.csr_array((values.ravel(), np.tile(features, len(values)), starts), (len(values), schema.width))
    rows = np.tile(typical, (len(values), 1))
    rows[:, features] = values
    return rows
