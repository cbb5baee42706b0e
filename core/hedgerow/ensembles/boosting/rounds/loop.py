"""The rounds of gradient boosting (Friedman, 2001). All their state is in `Rounds`, so a call can end after any tree.

Thread 0 leads, and any others spin in `run` until it gives them work. With one score they share each pass over the
rows and the growth of each tree. With more, each takes whole trees, on a grower of its own. The model is the same for
any number of them.
"""

from hedgerow.arrays import Floats, Record
from hedgerow.compiled import spin_pool
from hedgerow.compiled.atomics import atomic_add, atomic_read, pause
from hedgerow.compiled.calls import call_at
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import refer, skip
from hedgerow.ensembles.boosting.rounds.formulas import prepare, total_loss, write_targets
from hedgerow.ensembles.boosting.rounds.leaves import clip_huber_targets, finish_leaves, refit_leaves, refits_leaves
from hedgerow.ensembles.boosting.rounds.row_samples import draw_rows, sampled_rows
from hedgerow.ensembles.boosting.rounds.scores import add_to_scores
from hedgerow.ensembles.boosting.rounds.state import (
    CHUNK,
    HUBER,
    IS_RUNNING,
    NEXT_SCORE,
    STORE_IS_FULL,
    TREES_LEFT,
    Rounds,
    ScoredRows,
)
from hedgerow.ensembles.boosting.rounds.store import own_row, reserve_place, tree_at
from hedgerow.trees.growth.boosting.start import start_boosted_tree
from hedgerow.trees.growth.export import fill_tree, settle_tree
from hedgerow.trees.growth.gather import row_values
from hedgerow.trees.growth.loop import GROWN
from hedgerow.trees.growth.records import NONE
from hedgerow.trees.growth.state import Growth

_LOSSES, _REFIT, _ADD_TO_SCORES = range(3)  # steps that threads can share
_MAX_IDLE_SPINS = 30_000  # about a millisecond
_WHOLE_TREE = 2**62  # as a budget of samples


@kernel()
def run(rounds: Rounds, growth: Growth, thread: int, n_rounds: int) -> None:
    """Thread 0 goes on until `n_rounds` are complete, the fit stops early, or a round is left unfinished.

    That happens when the counter TREES_LEFT runs out, or an array is too short, which `outcomes` then says. Any other
    thread helps until the counter IS_RUNNING is cleared, or no work has come for a while.
    """
    if thread > 0:
        _help(rounds, growth, thread)
        return
    status = rounds.status[0]
    if not status.is_started:
        status.is_started = True
        _share_step(rounds, growth, _LOSSES, NONE, thread)
    while status.n_rounds < n_rounds and rounds.counters[TREES_LEFT] > 0:
        if rounds.patience > 0 and status.n_rounds - status.best_round >= rounds.patience:
            return
        draw_rows(rounds)
        if not _grow_round(rounds, growth):
            return
        _share_step(rounds, growth, _LOSSES, NONE, thread)
        _finish_round(rounds)


@subroutine(inline=True)
def _grow_round(rounds: Rounds, growth: Growth) -> bool:
    """Grow the trees that the round still lacks. Returns whether it now has all."""
    rounds.counters[NEXT_SCORE] = 0
    if rounds.n_scores > 1 and rounds.n_threads > 1:
        round_ = spin_pool.open_round(rounds.tree_pool)
        _claim_trees(rounds, growth, round_, 0)
        spin_pool.await_round(rounds.tree_pool, round_, rounds.n_threads)
    else:
        _grow_trees(rounds, growth, 0)
    n_grown = 0
    for score in range(rounds.n_scores):
        n_grown += rounds.is_grown[score]
    return n_grown == rounds.n_scores


@subroutine(inline=True)
def _finish_round(rounds: Rounds) -> None:
    status, losses = rounds.status[0], rounds.validation.losses
    _record_loss(rounds.training, status.n_rounds)
    _record_loss(rounds.validation, status.n_rounds)
    can_stop = rounds.validation.n_rows > 0 and status.best_round > 0
    if not can_stop or losses[status.n_rounds] < losses[status.best_round - 1] * (1.0 - rounds.tolerance):
        status.best_round = status.n_rounds + 1
    status.n_rounds += 1
    for score in range(rounds.n_scores):
        rounds.is_grown[score] = False


@subroutine(inline=True)
def _record_loss(rows: ScoredRows, round_: int) -> None:
    if rows.n_rows > 0:
        total = 0.0
        for chunk in range(len(rows.chunk_losses)):
            total += rows.chunk_losses[chunk]
        rows.losses[round_] = max(total / rows.total_weight + rows.loss_offset, 0.0)


@subroutine()
def _grow_trees(rounds: Rounds, growth: Growth, thread: int) -> None:
    """Take one score after another that no thread has yet, and add its tree."""
    while rounds.outcomes[thread] == GROWN:
        score = atomic_add(rounds.counters, NEXT_SCORE, 1)
        if score >= rounds.n_scores:
            return
        if not rounds.is_grown[score] and atomic_add(rounds.counters, TREES_LEFT, -1) > 0:
            rounds.outcomes[thread] = _add_tree(rounds, growth, score, thread)
            rounds.is_grown[score] = rounds.outcomes[thread] == GROWN


@subroutine(inline=True)
def _add_tree(rounds: Rounds, growth: Growth, score: int, thread: int) -> int:
    """Returns GROWN; or else what lacks room, and then no score has changed and the same tree can be grown again."""
    status, rows = rounds.status[0], rounds.training
    if rounds.n_scores > 1:  # a single score's targets are written along with the losses
        prepared = own_row(rounds, rounds.scratch.chunks, thread)
        for first in range(0, rows.n_rows, CHUNK):
            prepare(rounds, rows, score, first, min(CHUNK, rows.n_rows - first), prepared)
            _write_chunk_targets(rounds, growth, score, first, prepared)
    elif rounds.formula.kind == HUBER:
        clip_huber_targets(rounds, growth)
    seed = rounds.seeds[status.n_rounds] + score
    start_boosted_tree(growth, sampled_rows(rounds), status.n_sampled, seed, rounds.formula.keeps_odds)
    outcome = call_at(rounds.grow_address, growth, _WHOLE_TREE)
    if outcome != GROWN:
        return outcome
    _, n_terms, n_leaves = settle_tree(growth)
    position = reserve_place(rounds, status.n_rounds * rounds.n_scores + score, n_leaves, n_terms)
    if position == NONE:
        return STORE_IS_FULL
    place = rounds.store.places[position]
    _store_tree(rounds, growth, place, thread)
    if refits_leaves(rounds):
        _share_step(rounds, growth, _REFIT, position, thread)
    finish_leaves(rounds, growth, place, thread)
    _share_step(rounds, growth, _ADD_TO_SCORES, position, thread)
    return GROWN


@subroutine(inline=True)
def _store_tree(rounds: Rounds, growth: Growth, place: Record, thread: int) -> None:
    """Write the tree to its place, with the gains of its inner nodes first, and so in the order of its tests."""
    tree, gains = refer(tree_at(rounds, place)), skip(rounds.store.gains, 2 * place.first_leaf)
    fill_tree(growth, tree, gains, own_row(rounds, rounds.scratch.by_node, thread))
    for node in range(2 * place.n_leaves - 1):
        gains[tree.test_start[node]] = gains[node]


@subroutine(inline=True)
def _write_chunk_targets(rounds: Rounds, growth: Growth, score: int, first: int, prepared: Floats) -> None:
    curvatures, targets = row_values(growth)
    count = min(CHUNK, rounds.training.n_rows - first)
    write_targets(rounds, score, first, count, prepared, skip(curvatures, first), skip(targets, first))


@subroutine()
def _share_step(rounds: Rounds, growth: Growth, step: int, place: int, thread: int) -> None:
    """Run a step with the other threads, unless it is too small or they have trees of their own."""
    if rounds.shares_steps and (rounds.n_scores == 1 or step == _LOSSES):
        status = rounds.status[0]
        status.step, status.place = step, place
        round_ = spin_pool.open_round(rounds.step_pool)
        _claim_parts(rounds, growth, round_, thread)
        spin_pool.await_round(rounds.step_pool, round_, rounds.n_threads)
    else:
        _run_part(rounds, growth, step, place, 0, 1, thread)


@subroutine()
def _run_part(rounds: Rounds, growth: Growth, step: int, place: int, part: int, n_parts: int, thread: int) -> None:
    if step == _REFIT:
        refit_leaves(rounds, growth, rounds.store.places[place], part, n_parts)
    elif step == _ADD_TO_SCORES:
        add_to_scores(rounds, growth, rounds.store.places[place], part, n_parts, thread)
    else:
        scratch = own_row(rounds, rounds.scratch.chunks, thread)
        for is_training in range(2):
            rows = rounds.training if is_training else rounds.validation
            n_chunks = len(rows.chunk_losses)
            for chunk in range(part * n_chunks // n_parts, (part + 1) * n_chunks // n_parts):
                first = chunk * CHUNK
                rows.chunk_losses[chunk] = total_loss(rounds, rows, first, min(CHUNK, rows.n_rows - first), scratch)
                if is_training and rounds.n_scores == 1:
                    _write_chunk_targets(rounds, growth, 0, first, scratch)


@subroutine()
def _claim_parts(rounds: Rounds, growth: Growth, round_: int, thread: int) -> None:
    """Run every part of the open step that no other thread has claimed, starting with this thread's own."""
    n_done = 0
    for turn in range(thread, thread + rounds.n_threads):
        part = turn % rounds.n_threads
        if spin_pool.claim(rounds.step_pool, round_, part):
            _run_part(rounds, growth, rounds.status[0].step, rounds.status[0].place, part, rounds.n_threads, thread)
            n_done += 1
    spin_pool.report_done(rounds.step_pool, n_done)


@subroutine()
def _claim_trees(rounds: Rounds, growth: Growth, round_: int, thread: int) -> None:
    """A claim is a turn at `_grow_trees`. The leader takes those of threads that are late, and finds nothing left."""
    for turn in range(thread, thread + (1 if thread else rounds.n_threads)):
        if spin_pool.claim(rounds.tree_pool, round_, turn):
            _grow_trees(rounds, growth, thread)
            spin_pool.report_done(rounds.tree_pool, 1)


@subroutine(inline=True)
def _help(rounds: Rounds, growth: Growth, thread: int) -> None:
    """Watch the three pools. Asked for the round after NONE, a pool gives its latest at once."""
    last_step = last_trees = last_task = n_idle = 0
    while n_idle < _MAX_IDLE_SPINS and atomic_read(rounds.counters, IS_RUNNING):
        step, trees = spin_pool.next_round(rounds.step_pool, NONE), spin_pool.next_round(rounds.tree_pool, NONE)
        if spin_pool.next_round(growth.boosting.threads, NONE) != last_task and rounds.help_address:
            last_task, n_idle = call_at(rounds.help_address, growth, thread), 0
        elif step != last_step:
            _claim_parts(rounds, growth, step, thread)
            last_step, n_idle = step, 0
        elif trees != last_trees:
            _claim_trees(rounds, growth, trees, thread)
            last_trees, n_idle = trees, 0
        else:
            n_idle += 1
            pause()
