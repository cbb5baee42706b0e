"""For each algorithm of the catalogue, the other libraries' models of the same kind, on all cores."""

import os
import tempfile
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import onnxruntime
import sklearnex.ensemble
import sklearnex.svm
import tl2cgen
import treelite
import xgboost
from onnx import TensorProto, numpy_helper
from onnxmltools import convert_lightgbm, convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import ensemble, svm, tree
from sklearn.base import is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Predictor, answering
from hedgerow.interop.onnx.graph import Graph, side_by_side
from hedgerow.interop.onnx.trees import binary_trees
from hedgerow.interop.tree_tables import without_linear_tests

CORES = len(os.sched_getaffinity(0))
MOST_ONNX_NODES = 600_000  # converting takes about half a minute for these


def models(algorithm: str, regression: bool) -> dict[str, Any]:
    """Unfitted, by the name of their library. The first is the one that a user of scikit-learn has today."""
    task = "Regressor" if regression else "Classifier"
    one_tree = getattr(tree, f"DecisionTree{task}")
    match algorithm:
        case "cart" | "oblique":
            return {"scikit-learn": one_tree()}
        case "id3" | "c45":
            return {"scikit-learn": one_tree(criterion="entropy")}
        case "forest" | "extra-trees":
            name = ("RandomForest" if algorithm == "forest" else "ExtraTrees") + task
            libraries = {"scikit-learn": ensemble, "oneDAL": sklearnex.ensemble}
            return {library: getattr(module, name)(n_jobs=CORES) for library, module in libraries.items()}
        case "bagging":
            return {"scikit-learn": getattr(ensemble, f"Bagging{task}")(n_estimators=50, n_jobs=CORES)}
        case "adaboost":
            return {"scikit-learn": getattr(ensemble, f"AdaBoost{task}")()}
        case "boosting":
            leafwise = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0, "learning_rate": 0.1}
            return {
                "scikit-learn": getattr(ensemble, f"HistGradientBoosting{task}")(early_stopping=False),
                "LightGBM": getattr(lightgbm, f"LGBM{task}")(n_jobs=CORES, verbose=-1),
                "XGBoost": getattr(xgboost, f"XGB{task}")(n_jobs=CORES, enable_categorical=True, **leafwise),
            }
        case "svm":
            libraries = {"LIBSVM": svm, "oneDAL": sklearnex.svm}
            machines = {library: module.SVR() if regression else module.SVC() for library, module in libraries.items()}
            return {library: make_pipeline(StandardScaler(), machine) for library, machine in machines.items()}
        case "linear-svm":
            return {"LIBLINEAR": make_pipeline(StandardScaler(), svm.LinearSVR() if regression else svm.LinearSVC())}
        case "klda":
            steps = StandardScaler(), Nystroem(n_components=2000), LinearDiscriminantAnalysis("lsqr", shrinkage=1e-3)
            return {"Nystroem + LDA": make_pipeline(*steps)}
    machine = make_pipeline(StandardScaler(), svm.SVR() if regression else svm.SVC(C=10, probability=True))
    members = [(name, models(name, regression)["scikit-learn"]) for name in ("forest", "boosting")] + [("svm", machine)]
    soft = {"voting": "soft"} if algorithm == "voting" and not regression else {}
    return {"scikit-learn": getattr(ensemble, f"{algorithm.title()}{task}")(members, n_jobs=CORES, **soft)}


def predictors(fitted: dict[str, Any], row: np.ndarray, compiled: bool) -> dict[str, Predictor]:
    """Each model's own fastest way to answer, and the engines that it converts to."""
    ways = {library: answering(model) for library, model in fitted.items()}
    if "LightGBM" in fitted:
        booster = fitted["LightGBM"].booster_
        ways |= {"LightGBM": booster.predict, "XGBoost": fitted["XGBoost"].get_booster().inplace_predict}
        n_nodes, import_trees = 61 * booster.num_trees(), partial(treelite.frontend.from_lightgbm, booster)
        model = fitted["LightGBM"]
    else:
        model = fitted.get("scikit-learn")
        members = [model] if hasattr(model, "tree_") else getattr(model, "estimators_", [None])
        if not all(hasattr(member, "tree_") for member in members):
            return ways
        n_nodes = sum(member.tree_.node_count for member in members)
        import_trees = partial(treelite.sklearn.import_model, model)
    if not isinstance(row, np.ndarray):
        return ways
    if n_nodes <= MOST_ONNX_NODES:
        ways |= onnx_runtimes(onnx_of(model, row))
    if compiled:
        ways |= compiled_by_tl2cgen(import_trees())
    return ways


def onnx_of(model: Any, row: np.ndarray) -> bytes:
    kinds = [("X", FloatTensorType([None, row.shape[1]]))]
    if isinstance(model, xgboost.XGBModel):
        return convert_xgboost(model, initial_types=kinds).SerializeToString()
    if isinstance(model, lightgbm.LGBMModel):
        return convert_lightgbm(model, initial_types=kinds, zipmap=False).SerializeToString()
    last = model[-1] if isinstance(model, Pipeline) else model
    options = {id(last): {"zipmap": False}} if is_classifier(last) else None
    return to_onnx(model, row.astype(np.float32), options=options).SerializeToString()


def onnx_of_oblique(model: Any) -> bytes:
    """No other library grows an oblique tree, so this is ours as the least work that ONNX Runtime could be given.

    It is one matrix product and one tree operator, in float32. Unlike `hedgerow.to_onnx`, it takes no missing values.
    """
    graph, width = Graph(), model.n_features_in_
    rows, (plain, weights) = graph.input("X", np.float32, width, ""), without_linear_tests(model.tree_, width)
    counts, features = np.zeros(width + weights.shape[1], np.int32), side_by_side([rows, rows @ weights])
    graph.output("outputs", binary_trees([plain], counts, model.n_outputs, features), np.float32, model.n_outputs)
    finished = graph.finished("")
    attributes = (attribute.t for node in finished.graph.node for attribute in node.attribute)
    for tensor in (*finished.graph.initializer, *attributes):
        if tensor.data_type == TensorProto.DOUBLE:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    return finished.SerializeToString()


def onnx_runtimes(content: bytes) -> dict[str, Predictor]:
    return {f"ONNX Runtime ({count} threads)": _onnx_runtime(content, count) for count in {1, CORES}}


def _onnx_runtime(content: bytes, n_threads: int) -> Predictor:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = n_threads, 3
    session = onnxruntime.InferenceSession(content, options)
    return lambda rows: session.run(None, {"X": rows.astype(np.float32, copy=False)})


def compiled_by_tl2cgen(trees: Any) -> dict[str, Predictor]:
    with tempfile.TemporaryDirectory() as folder:
        tl2cgen.export_lib(trees, "gcc", f"{folder}/trees.so", {"parallel_comp": CORES})
        loaded = {count: tl2cgen.Predictor(f"{folder}/trees.so", nthread=count) for count in {1, CORES}}
    return {
        f"TL2cgen ({count} threads)": lambda rows, predictor=predictor: predictor.predict(tl2cgen.DMatrix(rows))
        for count, predictor in loaded.items()
    }
