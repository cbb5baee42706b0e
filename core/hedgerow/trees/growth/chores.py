"""The parts of a boosted tree's growth that a crew of threads shares. The tree is the same for any number of them.

A helper may hold a `Growth` whose tests and terms have since been enlarged, so no chore may read those two.
"""

from hedgerow.arrays import Record
from hedgerow.compiled import crew
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.trees.growth.passes import gather_keys, move_entries
from hedgerow.trees.growth.state import Growth
from hedgerow.trees.growth.survey import survey_bundle

SURVEY, GATHER, MOVE = range(3)

_LEAST_HALVED = 2048  # entries


@subroutine(inline=True)
def is_halved(growth: Growth, size: int) -> bool:
    return bool(growth.survey.n_bundles > 0 and size >= _LEAST_HALVED)


@subroutine()
def share(growth: Growth, chore: int, subject: int) -> None:
    """SURVEY the root or two children, GATHER for a candidate, or MOVE a node's entries, with whoever `assist`s."""
    growth.chore[0].kind, growth.chore[0].subject = chore, subject
    round_ = crew.open_round(growth.survey.crew)
    _take_tasks(growth, round_, 0)
    crew.await_round(growth.survey.crew, round_, _count_tasks(growth))


@kernel()
def assist(growth: Growth, thread: int) -> None:
    """Share the chores of the tree that another thread grows, until they pause."""
    last, round_ = 0, crew.next_round(growth.survey.crew, 0)
    while round_ != last:
        _take_tasks(growth, round_, thread)
        last, round_ = round_, crew.next_round(growth.survey.crew, round_)


@subroutine(inline=True)
def _count_tasks(growth: Growth) -> int:
    """The same in every round, since a helper learns of the chore only once it holds a task."""
    return max(growth.survey.n_bundles, 2)


@subroutine()
def _take_tasks(growth: Growth, round_: int, thread: int) -> None:
    """A thread goes up through its own share, and then down through the others', which their owners reach last."""
    memory, n_tasks, n_done = growth.survey, _count_tasks(growth), 0
    first = thread * n_tasks // memory.n_threads
    n_own = (thread + 1) * n_tasks // memory.n_threads - first
    for step in range(n_tasks):
        task = first + step if step < n_own else (first + n_own - 1 - step) % n_tasks
        if crew.claim(memory.crew, round_, task):
            chore = growth.chore[0]
            if chore.kind == SURVEY and task < memory.n_bundles:
                survey_bundle(growth, chore.subject, task, thread)
            elif chore.kind != SURVEY and (task == 0 or task == n_tasks // 2):
                _do_half(growth, chore, task > 0)
            n_done += 1
    crew.report_done(memory.crew, n_done)


@subroutine(inline=True)
def _do_half(growth: Growth, chore: Record, is_second: bool) -> None:
    """The first half's entries move in from the ends of the spare stretch, and the second's out from the boundary."""
    if chore.kind == GATHER:
        candidate, size = growth.candidates[chore.subject], growth.here[0].size
        if is_second:
            chore.second_count = gather_keys(growth, candidate, size // 2, size)
        else:
            chore.first_count = gather_keys(growth, candidate, 0, size // 2)
        return
    node = growth.nodes[chore.subject]
    if is_second:
        move_entries(
            growth, node, node.size // 2, node.size, node.spare + node.n_left - 1, node.spare + node.n_left, -1
        )
    else:
        move_entries(growth, node, 0, node.size // 2, node.spare, node.spare + node.size - 1, 1)
