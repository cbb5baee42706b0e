"""Training through the client, on the whole stack."""

import numpy as np
import pytest
from scipy import sparse

from hedgerow_services import Client
from hedgerow_services.errors import InputError
from tests.support.servers import ROW, fruit, unique_name

SMALL = {"n_estimators": 5}


@pytest.fixture(scope="module")
def trainer(stack):
    with Client(stack.address, timeout=300) as client:
        yield client


def test_training_reports_progress_and_the_new_version_answers_at_once(trainer, tmp_path):
    (table, kinds, _), name, uploads, jobs = fruit(), unique_name(), [], []
    path = tmp_path / "fruit.csv"
    path.write_text("Harvest report\n" + table.assign(kind=kinds).to_csv(index=False))
    first = trainer.train(
        path, "kind", name, parameters=SMALL, on_upload=lambda *counts: uploads.append(counts), on_progress=jobs.append
    )
    assert uploads[-1] == (300, 300) and jobs[-1].state == "succeeded"
    assert len(first.notes) > len(jobs[-1].notes)  # the reader says that it skipped the title
    assert trainer.predict(name, ROW).version == first.version == 1
    held, held_kinds, _ = fruit(60, seed=1)
    trainer.train(table, kinds, name, parameters=SMALL, validation=(held, held_kinds), promote=True)
    assert trainer.predict(name, ROW).version == 2
    assert trainer.describe(name).scored_rows == 60


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_unnamed_rows_train_and_predict_by_position(trainer, form):
    rows, name = np.random.default_rng(0).integers(0, 2, (200, 3)).astype(float), unique_name()
    trainer.train(form(rows), np.where(rows[:, 2], "yes", "no"), name, algorithm="cart")
    assert trainer.predict(name, form([[1.0, 1, 0], [0, 0, 1]])).predictions.tolist() == ["no", "yes"]


def test_a_wrong_option_is_refused_before_anything_is_sent(trainer):
    with pytest.raises(InputError, match="did you mean 'promote'"):
        trainer.train(fruit()[0], "ripe", unique_name(), promot=True, on_upload=pytest.fail)
