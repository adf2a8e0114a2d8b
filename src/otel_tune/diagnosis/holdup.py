"""From a chain in which nothing advances: the worker to blame, and how the ranks stand."""

from collections import Counter, defaultdict
from typing import NamedTuple

from otel_tune.diagnosis.chain import Chain, Link, timeouts_on, waits_for_peers
from otel_tune.diagnosis.standstill import Cause, Standstill
from otel_tune.model.evidence import ProbeSample, Stack
from otel_tune.model.nested import Role
from otel_tune.timeline.trees import Member

# These pair up, so that two ranks in different ones are no mismatch.
_POINT_TO_POINT = frozenset({"send", "recv", "send_object_list", "recv_object_list"})


class RankGroup(NamedTuple):
    """Workers that stand in one place."""

    members: list[Member]
    collective: str
    stack: Stack
    has_returned: bool = False


class Holdup(NamedTuple):
    culprit: Link
    standstill: Standstill
    ranks: list[RankGroup]
    """Smallest first. Empty unless the chain passes through workers that wait for each other."""
    alike: int
    """How many workers stand where the culprit does, with it."""
    chain: Chain

    @property
    def is_only_a_guess(self) -> bool:
        return self.culprit.is_a_guess


def holdup_of(chain: Chain, waiter: ProbeSample | None, since: float, now: float) -> Holdup | None:
    """`waiter` has stood still since `since`. None if no worker is seen to stand still."""
    if not chain.links:
        return None
    ranks = _rank_groups(chain)
    places: Counter[object] = Counter(map(_place, chain.links))
    if chain.ends:
        culprit = min(chain.ends, key=lambda link: _doubt(link, places))
        cause = culprit.standstill.cause
        # What it waits for may come with the actor's next call.
        if cause is Cause.DEADLOCK and culprit.task and culprit.task.is_concurrent:
            cause = Cause.UNTIMED_WAIT
    elif waiting := [link for link in chain.links if waits_for_peers(link)]:
        culprit = min(waiting, key=lambda link: _doubt(link, places))
        calls = {link.collective for link in waiting} - {""}
        differ = len(calls) > 1 and calls.isdisjoint(_POINT_TO_POINT)
        is_mismatch = (differ or bool(chain.returned)) and not chain.awaits_unseen
        cause = Cause.COLLECTIVE_MISMATCH if is_mismatch else Cause.COLLECTIVE
    else:
        ring = chain.deadlocked()
        culprit = max(ring or chain.links, key=lambda link: len(link.path()))
        cause = Cause.WAIT_CYCLE if ring else Cause.UNSEEN_WORK
    since = max(since, *(link.standstill.since for link in chain.links))
    waiters = [*filter(None, [waiter]), *(link.evidence.sample for link in culprit.path())]
    # A timeout that has run out, and left it still waiting, is one of many in a loop.
    has_deadline = any(timeout >= now - since for timeout in timeouts_on(waiters))
    alike = places[_place(culprit)]
    return Holdup(culprit, Standstill(cause, since, has_deadline), ranks, alike, chain)


def _doubt(link: Link, places: Counter[object]) -> tuple[object, ...]:
    """The least for the likeliest culprit. Among ranks, that is the odd one out."""
    may_be_released = link.task is not None and link.task.is_concurrent
    is_unwatched = link.standstill.cause is Cause.UNWATCHED_ACTOR
    is_users = any(frame.is_users for frame in link.stack)
    is_unsure = (link.is_a_guess, is_unwatched, may_be_released, not is_users)
    return *is_unsure, places[_place(link)], link.standstill.since


def _place(link: Link) -> tuple[object, ...]:
    own = [frame for frame in link.stack if frame.is_users] or link.stack[-1:]
    return link.collective, *(frame[:3] for frame in own)


def _rank_groups(chain: Chain) -> list[RankGroup]:
    kinds = {_kind(link.member) for link in chain.links if _is_rank(link)}
    by_place: defaultdict[object, list[Link]] = defaultdict(list)
    for link in chain.links:
        if _kind(link.member) in kinds:
            by_place[_place(link)].append(link)
    groups = [
        RankGroup([link.member for link in links], links[0].collective, links[0].stack)
        for links in by_place.values()
    ]
    if groups and chain.returned:
        groups.append(RankGroup(list(chain.returned), "", (), has_returned=True))
    for group in groups:
        group.members.sort(key=lambda member: member.process.ordinal or 0)
    if sum(len(group.members) for group in groups) < 2:
        return []
    return sorted(groups, key=lambda g: (len(g.members), g.members[0].process.ordinal or 0))


def _is_rank(link: Link) -> bool:
    return link.member.process.role is Role.RANK or link.standstill.cause is Cause.COLLECTIVE


def _kind(member: Member) -> tuple[str, str]:
    return member.process.parent, member.process.name
