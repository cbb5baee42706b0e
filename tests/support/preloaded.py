"""What the process that forks test workers does once, so that each of them starts its first job at once."""

import celery.app.amqp
import celery.worker.consumer  # noqa: F401
import kombu.transport.redis  # noqa: F401

import tests.support.worker  # noqa: F401
from hedgerow.data.inputs.tables import as_table
from hedgerow.data.preparation import prepare
from hedgerow.model_file import import_estimators
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.training import train
from hedgerow_services.store.records import JobRecord, JobSpec
from hedgerow_services.training.attachments import Attachments
from hedgerow_services.training.versions import new_version
from tests.support.fleet import blobs

import_estimators()
_data = prepare(as_table(blobs()), "y").data
_trained = train(Recipe("forest", {"n_estimators": 4, "n_jobs": 1}), _data)
_job = JobRecord(job="", state="running", model="m", spec=JobSpec(model="m", dataset="", target="y"), submitted=0)
new_version(_trained.model, **Attachments(_data, _job).finish(_trained, []))
