import json
import pickle
import tracemalloc
import zlib
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score

import hedgerow as h
from hedgerow import memory, model_file
from hedgerow.storage.compression import CompressedArrays
from hedgerow.storage.migrations import FORMAT_VERSION
from hedgerow.storage.state import flatten, rebuild
from tests.storage.model_fixtures import FIXTURES
from tests.trees import naive

X, Y = naive.mixed_table(0, 80, 3)
MODELS = [
    h.DecisionTreeClassifier("c45"),
    h.DecisionTreeClassifier(oblique=True, missing="surrogate"),
    h.RandomForestClassifier(3, random_state=0),
    h.RandomForestRegressor(3, missing="impute", random_state=0),
    h.RandomForestClassifier(60, min_samples_leaf=2, random_state=0),  # large enough to be compressed
    h.GradientBoostingClassifier(2),
    h.AdaBoostRegressor(n_estimators=3),
    h.StackingClassifier([("tree", h.DecisionTreeClassifier())], cv=2, random_state=0),
]


@pytest.fixture(scope="module")
def content():
    return model_file.dumps(clone(MODELS[2]).fit(X, Y))


def sealed(tensors):
    """A file whose checksum is right for whatever it holds."""
    tensors = {name: array for name, array in tensors.items() if name != "checksum"}
    return safetensors.numpy.save(tensors | {"checksum": np.frombuffer(model_file._checksum(tensors), np.uint8)})


def test_a_file_cut_short_or_changed_anywhere_is_refused(content):
    for position in range(0, len(content), 7):
        changed = bytearray(content)
        changed[position] ^= 0x04
        for damaged in (content[:position], bytes(changed)):
            with pytest.raises(h.ModelFileError):
                model_file.loads(damaged)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_wrong_numbers_under_a_right_checksum_are_refused_or_harmless(model):
    tensors = safetensors.numpy.load(model_file.dumps(clone(model).fit(X, Y)))
    rng, n_refused = np.random.default_rng(0), 0
    for name in sorted(name for name in tensors if name.isdigit() and tensors[name].size):
        for wrong in (-2, 0, 1, 100, 2**31 - 1, None):
            array = tensors[name].astype(np.int64 if tensors[name].dtype.kind in "iu" else np.float64)
            array.flat[rng.integers(array.size)] = wrong or 0
            try:
                loaded = model_file.loads(sealed(tensors | {name: array[:-1] if wrong is None else array}))
            except h.ModelFileError:
                n_refused += 1
            else:
                assert len(loaded.predict(X)) == len(X)
    assert n_refused > 30


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_wrong_numbers_within_compressed_trees_are_refused_or_harmless():
    model = model_file.loads(model_file.dumps(clone(MODELS[4]).fit(X, Y)))
    trees = model.tree_ensemble_.get_state()["compressed"]
    residuals = trees.residuals.expand(0)
    rng, n_refused = np.random.default_rng(0), 0
    for name, right in residuals.items():
        for wrong in (-2, 0, 1, 100, 2**31 - 1, None):
            array = right.astype(np.int64) if right.size else np.append(right, 0)
            array[rng.integers(array.size)] = wrong or 0
            damaged = CompressedArrays.of([residuals | {name: array[:-1] if wrong is None else array}])
            model.tree_ensemble_._source = replace(trees, residuals=damaged)
            try:
                assert len(model_file.loads(model_file.dumps(model)).predict(X)) == len(X)
            except h.ModelFileError:
                n_refused += 1
    assert n_refused > 30


def test_a_later_format_asks_for_an_upgrade(content):
    tensors = safetensors.numpy.load(content)
    description = json.loads(tensors["description"].tobytes()) | {"format": FORMAT_VERSION + 1}
    with pytest.raises(h.ModelFileError, match="upgrade Hedgerow"):
        model_file.loads(sealed(tensors | {"description": np.frombuffer(json.dumps(description).encode(), np.uint8)}))


def test_a_pickle_is_no_model_file():
    with pytest.raises(h.ModelFileError, match="not a Hedgerow model file"):
        model_file.loads(pickle.dumps(clone(MODELS[0]).fit(X, Y)))


def test_a_save_that_fails_leaves_the_old_file(tmp_path, content, monkeypatch):
    def refuse(_):
        raise OSError("the disk is full")

    path = tmp_path / "model"
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not fitted"):
        h.save(h.RandomForestClassifier(), path)
    monkeypatch.setattr("os.fsync", refuse)
    with pytest.raises(OSError, match="the disk is full"):
        h.save(h.DecisionTreeClassifier().fit(X, Y), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == content


def test_a_loaded_model_saves_to_the_same_bytes(content):
    assert model_file.dumps(model_file.loads(content)) == content


def test_the_files_of_every_format_give_the_answers_that_they_gave_when_written():
    for version in range(1, FORMAT_VERSION + 1):
        folder = FIXTURES / f"format-{version}"
        recorded = json.loads((folder / "answers.json").read_text())
        assert len(recorded["answers"]) >= 14
        for name, answers in recorded["answers"].items():
            model = h.load(folder / f"{name}.hedgerow")
            assert model.predict_encoded(model.encode(recorded["rows"])) == pytest.approx(np.array(answers), rel=1e-4)


def test_the_out_of_bag_outputs_of_format_1_still_give_their_scores():
    y = np.arange(30) // 4 % 3  # the target that both were fitted to
    classifier, regressor = (h.load(FIXTURES / f"format-1/out-of-bag-{of}.hedgerow") for of in ("classes", "numbers"))
    assert accuracy_score(y, classifier.oob_decision_function_.argmax(axis=1)) == classifier.oob_score_
    assert r2_score(y, regressor.oob_prediction_) == pytest.approx(regressor.oob_score_)
    assert not hasattr(classifier, "oob_prediction_") and not hasattr(regressor, "oob_decision_function_")


def test_the_columns_of_a_wide_table_add_little_to_a_file():
    wide = np.random.default_rng(0).integers(9, size=(20, 1000)).astype(float)
    assert len(model_file.dumps(h.RandomForestClassifier(2, random_state=0).fit(wide, Y[:20]))) < 20 * 1000


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4"])
@pytest.mark.parametrize("n_distinct", [3, 300, 70_000])
def test_an_array_of_mostly_one_value_comes_back_the_same(dtype, n_distinct):
    rng = np.random.default_rng(0)
    array = np.full((500, 400), 10**6 + 1 / 3).astype(dtype)
    array.flat[rng.permutation(array.size)[:n_distinct]] = (rng.permutation(n_distinct) * 1001.1).astype(dtype)
    array[0, 0] = np.nan if array.dtype.kind == "f" else -7
    stored = []
    restored = rebuild(flatten(array.T, stored), stored.__getitem__)
    np.testing.assert_array_equal(restored, array.T, strict=True)
    assert (sum(each.nbytes for each in stored) < 3 * array.size) == (n_distinct < 2**16)


def test_a_whole_file_is_not_called_damaged_because_memory_runs_out(monkeypatch):
    content = model_file.dumps(h.DecisionTreeClassifier().fit(X, Y))
    monkeypatch.setattr(model_file, "rebuild", lambda *_: bytearray(2**60))
    with pytest.raises(MemoryError):
        model_file.loads(content)


@pytest.fixture
def little_memory(monkeypatch):
    """256 MB seem to be free, and the test may not take half of that."""
    monkeypatch.setattr(memory, "usable_memory", lambda: memory.UsableMemory(2**30, 2**28))
    tracemalloc.start()
    yield
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**27


def deflated_repeats(byte, wbits):
    """268 MB of one byte, in 261 kB."""
    compressor = zlib.compressobj(wbits=wbits)
    first, later = (compressor.compress(byte * 2**20) + compressor.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + later * 255


def test_json_that_expands_beyond_the_free_memory_is_refused_before_it_takes_that(content, little_memory):
    spaces = np.frombuffer(deflated_repeats(b" ", zlib.MAX_WBITS), np.uint8)
    with pytest.raises(MemoryError, match="GiB are free"):
        model_file.loads(sealed(safetensors.numpy.load(content) | {"model": spaces}))


@pytest.mark.parametrize(("length", "error"), [(2**28, MemoryError), (10, h.ModelFileError), (-1, h.ModelFileError)])
def test_an_array_expands_neither_beyond_the_free_memory_nor_beyond_its_length(length, error, little_memory):
    plane = np.frombuffer(b"\0\xff" + deflated_repeats(b"\0", -zlib.MAX_WBITS), np.uint8)
    with pytest.raises(error):
        CompressedArrays({"bytes": "uint8"}, {}, np.array([[length]]), plane, np.array([0, len(plane)])).expand(0)
