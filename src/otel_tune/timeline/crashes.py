"""Keep a retry loop's crashes in bounded memory, with exact counts and sums."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable

from otel_tune.model.summary import Crash, LostNode

# Of one trial. More than a usual `max_failures`, so only a loop loses any.
MAX_CRASHES = 12
# Of those that are alike, the latest stay apart: they show whether retries get any further.
KEPT_APART = 3
# Ray has fewer messages than this for a death. More come from user text, which has no bound.
MAX_WORDINGS = 12
# Of one type of error, in all trials. Each takes up to 8 kB.
MAX_TRACEBACKS = 100
# A trial's death and its node's are reported by different paths, this far apart at most.
SAME_EVENT = 60.0

# Ids and numbers vary between like errors. An exit code is kept, since it tells causes apart.
_IDS_AND_NUMBERS = re.compile(r"(?<!code )\b[0-9a-f]*[0-9][0-9a-f]*")


def with_node_loss(crash: Crash, lost: Iterable[LostNode]) -> Crash:
    if crash.node_lost or not crash.failure.process_died or crash.failure.is_our_kill:
        return crash
    near = [node.id for at, node in lost if abs(at - crash.at) < SAME_EVENT]
    # A trial that was still starting had not said where it was.
    went = crash.worker.node_id in near if crash.worker else bool(near)
    return crash._replace(node_lost=True) if went else crash


def without_traceback(crash: Crash) -> Crash:
    return crash._replace(failure=crash.failure._replace(traceback=""))


def error_of(crash: Crash) -> Hashable:
    failure = crash.failure
    return failure.type, failure.process_died, failure.is_our_kill, crash.node_lost


def likeness(crash: Crash) -> Hashable:
    """Ray has one type for most deaths, and tells them apart only in words."""
    failure = crash.failure
    has_rays_words = failure.process_died and not failure.is_our_kill
    return error_of(crash), has_rays_words and _IDS_AND_NUMBERS.sub("", failure.message)


def thinned(crashes: list[Crash], now: float) -> list[Crash]:
    """Earlier crashes are counted into a later one that is like them."""
    wordings = len(set(map(likeness, crashes)))
    return _merged(crashes, now, likeness if wordings <= MAX_WORDINGS else error_of)


def _merged(crashes: list[Crash], now: float, key_of: Callable[[Crash], Hashable]) -> list[Crash]:
    kept: list[Crash] = []
    later: Counter[Hashable] = Counter()
    sum_at: dict[Hashable, int] = {}
    for crash in reversed(crashes):
        key = key_of(crash)
        later[key] += 1
        node_may_yet_go = crash.failure.process_died and now - crash.at < SAME_EVENT
        if later[key] <= KEPT_APART or node_may_yet_go:
            kept.append(crash)
        elif key in sum_at:
            into = kept[sum_at[key]]
            kept[sum_at[key]] = into._replace(
                times=into.times + crash.times,
                wasted=into.wasted + crash.wasted,
                cut_short=into.cut_short + crash.cut_short,
            )
        else:
            sum_at[key] = len(kept)
            kept.append(crash)
    return kept[::-1]
