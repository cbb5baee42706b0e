"""A file that is not a whole model is refused clearly, and nothing that is accepted can mislead compiled code."""

import json
import pickle
import re
import sys

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb

import hedgerow as h
from hedgerow.errors import HedgerowError
from hedgerow.model_file import dumps, loads

X = np.random.default_rng(0).integers(0, 6, (200, 3)).astype(float)
Y = (X[:, 0] % 2 + X[:, 1] > 3).astype(int)


@pytest.fixture(scope="module")
def boosters():
    data = xgb.DMatrix(X, Y, feature_types=list("cqq"), enable_categorical=True)
    settings = {"objective": "binary", "verbose": -1, "n_jobs": 1, "min_data_per_group": 2, "num_leaves": 6}
    return (
        xgb.train({"objective": "binary:logistic", "max_depth": 3, "nthread": 1}, data, 2),
        lgb.train(settings, lgb.Dataset(X, Y, categorical_feature=[0]), 2),
    )


@pytest.fixture(scope="module")
def files(boosters):
    saved = {kind: bytes(boosters[0].save_raw(kind)) for kind in ("json", "ubj")}
    return saved | {"text": boosters[1].model_to_string().encode()}


@pytest.mark.parametrize("kind", ["json", "ubj", "text"])
def test_a_truncated_file_is_refused(kind, files):
    for length in np.linspace(0, len(files[kind]) - 40, 40, dtype=int):
        with pytest.raises(h.ModelFileError):
            h.from_model(files[kind][:length])


@pytest.mark.parametrize("kind", ["json", "ubj", "text"])
def test_an_altered_file_is_refused_or_is_a_sound_model(kind, files):
    rng, content, n_refused = np.random.default_rng(0), files[kind], 0
    spans = [found.span() for found in re.finditer(rb"-?\d[\d.]*", content.partition(b"end of trees")[0])]
    for _ in range(60):
        if kind == "ubj":
            start = rng.integers(len(content))
            altered = content[:start] + rng.bytes(1) + content[start + 1 :]
        else:
            start, end = spans[rng.integers(len(spans))]
            number = rng.choice([b"0", b"1", b"-7", b"90000000", b"4294967297", b"1e999", b"NaN", b"", b"9" * 30])
            altered = content[:start] + bytes(number) + content[end:]
        try:
            model = h.from_model(altered)
        except HedgerowError:
            n_refused += 1
        else:
            assert np.isfinite(loads(dumps(model)).predict_encoded(np.ones((9, model.n_features_in_)))).all()
    assert n_refused > 10


@pytest.mark.parametrize(("field", "value"), [("left_children", 0), ("right_children", 1), ("split_indices", 3)])
def test_a_cycle_a_shared_child_and_an_absent_column_are_refused(field, value, files):
    document = json.loads(files["json"])
    document["learner"]["gradient_booster"]["model"]["trees"][0][field][0] = value
    with pytest.raises(h.ModelFileError, match="damaged: a tree"):
        h.from_model(json.dumps(document).encode())


def test_a_foreign_file_is_told_what_it_is(boosters):
    for content, advice in [
        (pickle.dumps(boosters[0]), "a pickle is never opened"),
        (json.dumps(boosters[1].dump_model()).encode(), "save_model"),
        (f"[{boosters[0].get_dump(dump_format='json')[0]}]".encode(), "save_model"),
        (b'{"a": 1}', "not a Hedgerow model file"),
        (b"a,b\n1,2\n", "not a Hedgerow model file"),
    ]:
        with pytest.raises(h.ModelFileError, match=advice):
            h.from_model(content)


def test_files_are_read_without_their_libraries(files, monkeypatch):
    for library in ("xgboost", "lightgbm"):
        monkeypatch.setitem(sys.modules, library, None)
    for content in files.values():
        assert h.from_model(content).score(X, Y) > 0.6
