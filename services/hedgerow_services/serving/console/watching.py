"""The pages for whoever is on call: the whole service, and one model's traffic, drift and evaluations."""

import asyncio

from starlette.responses import PlainTextResponse, Response

from hedgerow_services.errors import InputError
from hedgerow_services.serving.console.forms import reading_options
from hedgerow_services.serving.console.statuses import Statuses
from hedgerow_services.serving.console.task_processes import TaskProcesses
from hedgerow_services.serving.console.traffic_chart import in_steps, summed
from hedgerow_services.serving.console.uploads import Uploads
from hedgerow_services.serving.console.visit import Page, Visit, address
from hedgerow_services.serving.runtime.gate import Role
from hedgerow_services.serving.runtime.overview import leading_version
from hedgerow_services.serving.runtime.runtime import Runtime
from hedgerow_services.store.monitoring_records import DEFAULT_PERIOD

_RECENT_JOBS = 200
_SHOWN_MODELS = 100
_SHOWN_EVALUATIONS = 20


class WatchPages:
    def __init__(self, runtime: Runtime, uploads: Uploads, tasks: TaskProcesses, statuses: Statuses) -> None:
        self._runtime, self._uploads, self._tasks, self._statuses = runtime, uploads, tasks, statuses

    def pages(self) -> list[Page]:
        return [
            Page("GET", "/watch", Role.MANAGE, self.everything),
            Page("GET", "/models/{model}/watch", Role.MANAGE, self.model),
            Page("POST", "/models/{model}/evaluate", Role.MANAGE, self.evaluate, takes_file=True),
        ]

    async def everything(self, visit: Visit) -> Response:
        runtime = self._runtime
        statuses, jobs, capacity = await asyncio.gather(
            self._statuses.of(await runtime.overview.models()),
            runtime.training.recent_jobs(_RECENT_JOBS),
            runtime.overview.capacity(),
        )
        lines = [status for status in statuses if status.calls or status.problems]
        lines.sort(key=lambda status: (not status.problems, -status.calls))
        under_way = [job for job in jobs if not job.is_final]
        return await visit.page("watch.html", capacity=capacity, jobs=under_way, lines=lines[:_SHOWN_MODELS])

    async def model(self, visit: Visit) -> Response:
        """The traffic is that of all its versions, and the rest is of one."""
        runtime, since = self._runtime, visit.values.get("since") or DEFAULT_PERIOD
        model = await runtime.overview.model(visit.model)
        reference = f"{model.model}@{visit.values.get('version') or leading_version(model)}"
        record, traffic, drift, evaluations = await asyncio.gather(
            runtime.registry.version(reference),
            runtime.monitoring.traffic(model.model, since),
            runtime.monitoring.drift(reference, since),
            runtime.monitoring.evaluations(reference),
        )
        step_hours, steps = await asyncio.to_thread(in_steps, traffic)
        return await visit.page(
            "model_watch.html",
            model=model,
            record=record,
            since=since,
            versions=traffic.versions[::-1],
            total=summed(traffic.versions),
            step_hours=step_hours,
            steps=steps,
            drift=drift,
            evaluations=evaluations[::-1][:_SHOWN_EVALUATIONS],
        )

    async def evaluate(self, visit: Visit) -> Response:
        """Answers with the address at which the evaluation is shown."""
        form, record = visit.values, await self._runtime.registry.version(visit.reference())
        if not (target := form.get("target") or record.target):
            raise InputError("this version does not know its target: name the column of true answers")
        name, version, by, reading = record.model, record.version, form.get("by") or None, reading_options(form)
        self._tasks.start_early()
        upload = await self._uploads.receive(visit)
        try:
            dataset = await self._tasks.run(
                "store_labelled", file=upload.file, reading=reading, name=name, version=version, target=target, by=by
            )
        finally:
            await asyncio.shield(self._uploads.discard(upload))
        found = await self._runtime.monitoring.evaluate(
            f"{name}@{version}", dataset, target=target, by=by, source=upload.name
        )
        return PlainTextResponse(address(f"/models/{name}/watch", version=version, at=found.created) + "#evaluations")
