"""The HTML report's data on nested work: a trial's processes, and the chain of a stall."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from otel_tune.diagnosis.evidence import as_json
from otel_tune.diagnosis.finding import location_in
from otel_tune.diagnosis.process_names import address_of, title_of
from otel_tune.diagnosis.rules.trial_stalled import RankPlace, StallEvidence
from otel_tune.diagnosis.standstill import Cause
from otel_tune.model.evidence import Stack
from otel_tune.model.nested import Role
from otel_tune.model.profile import Scope
from otel_tune.report.process_tree import ProcessRow
from otel_tune.util.text import some

MAX_RANKS_NAMED = 8

_SCOPES = {
    Role.TRIAL: Scope.TRIAL,
    Role.FORKED: Scope.CHILDREN,
    Role.RANK: Scope.RANKS,
    **dict.fromkeys((Role.TASK, Role.ACTOR, Role.ENV_RUNNER, Role.LEARNER), Scope.WORKERS),
}


def tree_row(row: ProcessRow) -> dict[str, Any]:
    worker = row.process.worker
    return {
        "depth": row.depth,
        "title": row.title,
        "host": worker.host,
        "pid": worker.pid,
        "cpu": row.cpu,
        "memory": row.memory,
        "gpu": row.gpu,
        "doing": row.doing,
        "isStill": row.is_still,
        "scope": _SCOPES.get(row.process.role),
        **({"stack": as_json(row.stack)} if row.stack else {}),
    }


def chain_links(stall: StallEvidence) -> Iterator[dict[str, Any]]:
    if stall.chain:
        yield _link("the trial", stall.host, stall.pid, stall.stack)
        yield from (_link(title_of(link), link.host, link.pid, link.stack) for link in stall.chain)


def described_first(trials: Sequence[str], stall: StallEvidence) -> list[str]:
    """A finding on several trials has the chain of one. The page takes that to be the first."""
    own = {each.trial for each in stall.workers if (each.host, each.pid) == (stall.host, stall.pid)}
    return sorted(trials, key=lambda trial: trial not in own)


def stack_owner(evidence: Mapping[str, Any]) -> str | None:
    """The worker whose stack a stall has. Where that worker gave none, it has the trial's own."""
    # A recorded alert has the cause, but no chain.
    chain = evidence.get("chain")
    has_stack = chain[-1]["stack"] if chain else evidence.get("cause") != Cause.UNWATCHED_ACTOR
    return evidence.get("held_up_by") if has_stack else None


def rank_place(place: RankPlace) -> dict[str, str]:
    ranks = ["?" if rank is None else str(rank) for rank in place.ranks]
    where = [f"at {place.collective}"] * bool(place.collective)
    where += [location_in(place.stack)] if place.stack else []
    return {
        "title": f"rank{'s' * (len(ranks) > 1)} {some(ranks, MAX_RANKS_NAMED)}",
        "where": "finished" if place.has_returned else " ".join(where),
    }


def _link(title: str, host: str, pid: int, stack: Stack) -> dict[str, Any]:
    where = location_in(stack) if stack else ""
    process = {"title": title, "host": host, "pid": pid, "stack": as_json(stack)}
    return process | {"address": address_of(host, pid), "where": where}
