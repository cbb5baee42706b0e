"""The pages that show models: the list, one model, one version with its report, and two versions side by side."""

from collections import OrderedDict
from typing import Any

from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from hedgerow_services.errors import InputError, NotFoundError
from hedgerow_services.serving.console.forms import listed
from hedgerow_services.serving.console.statuses import Statuses
from hedgerow_services.serving.console.task_processes import TaskProcesses
from hedgerow_services.serving.console.visit import Page, Visit, redirect
from hedgerow_services.serving.runtime.gate import Role
from hedgerow_services.serving.runtime.overview import leading_version
from hedgerow_services.serving.runtime.runtime import Runtime
from hedgerow_services.store.compatibility import differences
from hedgerow_services.store.names import LIVE
from hedgerow_services.store.records import VersionRecord

_MODELS_A_PAGE, _VERSIONS_A_PAGE = 500, 50
_SHOWN_CHANGES = 20
_KEPT_REPORTS = 8


class ModelPages:
    def __init__(self, runtime: Runtime, tasks: TaskProcesses, statuses: Statuses) -> None:
        self._registry, self._overview, self._tasks = runtime.registry, runtime.overview, tasks
        self._statuses = statuses
        self._reports: OrderedDict[tuple[Any, ...], dict[str, str]] = OrderedDict()

    def pages(self) -> list[Page]:
        version = "/models/{model}/versions/{version}"
        return [
            Page("GET", "/", Role.PREDICT, self.models),
            Page("GET", "/models/{model}", Role.MANAGE, self.model),
            Page("GET", "/models/{model}/compare", Role.MANAGE, self.compare),
            Page("GET", version, Role.MANAGE, self.version),
            Page("POST", version, Role.MANAGE, self.annotate),
            Page("GET", f"{version}/report", Role.MANAGE, self.report),
            Page("GET", f"{version}/report.html", Role.MANAGE, self.report_file),
        ]

    async def models(self, visit: Visit) -> Response:
        if not visit.may_manage:
            return redirect("/try")
        every, sought = await self._overview.models(), visit.values.get("find", "").strip().casefold()
        found = [model for model in every if sought in model.model.casefold()]
        shown, paging = _page_of(found, visit, _MODELS_A_PAGE)
        lines = await self._statuses.of(shown)
        return await visit.page("models.html", lines=lines, n_models=len(every), paging=paging)

    async def model(self, visit: Visit) -> Response:
        model = await self._overview.model(visit.model)
        numbers, paging = _page_of(model.versions[::-1], visit, _VERSIONS_A_PAGE)
        history = await self._registry.history(model.model)
        return await visit.page(
            "model.html",
            model=model,
            record=await self._registry.version(f"{model.model}@{leading_version(model)}"),
            versions=await self._overview.versions(model.model, numbers),
            paging=paging,
            history=history[::-1][:_SHOWN_CHANGES],
            n_changes=len(history),
        )

    async def compare(self, visit: Visit) -> Response:
        model = await self._overview.model(visit.model)
        visit.values.setdefault("second", str(model.versions[-1]))
        earlier = model.aliases.get(LIVE) if model.aliases.get(LIVE) != model.versions[-1] else None
        visit.values.setdefault("first", str(earlier or model.versions[-2:][0]))
        first, second = [await self._registry.version(visit.reference(key)) for key in ("first", "second")]
        context: dict[str, Any] = {"first": first, "second": second, "differences": differences(first, second)}
        return await visit.page("compare.html", model=model, **context)

    async def version(self, visit: Visit, error: Exception | None = None) -> Response:
        """It comes at once, and the script fetches a report that is still to be drawn."""
        record = await self._registry.version(visit.reference())
        drawn = await self._drawn(record) if "wait" in visit.values else self._reports.get(_report_key(record))
        model, sections = await self._overview.model(record.model), drawn and Markup(drawn["sections"])
        return await visit.page("version.html", error, model=model, record=record, sections=sections)

    async def annotate(self, visit: Visit) -> Response:
        """Tags that come back as they were shown are not split again, since one may hold a comma."""
        record, typed = await self._registry.version(visit.reference()), visit.values.get("tags", "")
        tags = record.tags if typed == ", ".join(record.tags) else listed(typed)
        changes = {"add_tags": tags, "remove_tags": [tag for tag in record.tags if tag not in tags]}
        try:
            await self._registry.annotate(visit.reference(), note=visit.values.get("note", "").strip(), **changes)
        except InputError as error:
            return await self.version(visit, error)
        return redirect(f"/models/{record.model}/versions/{record.version}")

    async def report(self, visit: Visit) -> Response:
        return HTMLResponse((await self._drawn(await self._registry.version(visit.reference())))["sections"])

    async def report_file(self, visit: Visit) -> Response:
        page = (await self._drawn(await self._registry.version(visit.reference())))["page"]
        return HTMLResponse(page, headers={"content-disposition": "attachment"})

    async def _drawn(self, record: VersionRecord) -> dict[str, str]:
        if (key := _report_key(record)) not in self._reports:
            self._reports[key] = await self._tasks.run("draw_report", name=record.model, version=record.version)
            while len(self._reports) > _KEPT_REPORTS:
                self._reports.popitem(last=False)
        self._reports.move_to_end(key)
        return self._reports[key]


def _report_key(record: VersionRecord) -> tuple[Any, ...]:
    """An imported version gains scores and a report when it is first evaluated."""
    return record.model, record.version, record.created, record.checksum, record.scored_rows


def _page_of(items: list[Any], visit: Visit, size: int) -> tuple[list[Any], dict[str, int]]:
    number, n_pages = visit.whole_number("page", 1), max(1, -(-len(items) // size))
    if not 1 <= number <= n_pages:
        raise NotFoundError(f"there is no page {number}: the last is {n_pages}")
    return items[(number - 1) * size : number * size], {"number": number, "last": n_pages}
