"""Fetch the profiles that probes and watchers post, and say which trial each belongs to."""

import contextlib
import json
from collections.abc import Callable, Iterator

import msgspec

from otel_tune.model import events as e
from otel_tune.model.profile import ProfilePost, Sponsor
from otel_tune.model.tally import Tally
from otel_tune.probe.kv_store import NAMESPACE, trial_profiles_prefix, worker_profiles_prefix
from otel_tune.probe.profile.ledger import MAX_PLACES, MAX_PLACES_POSTED
from otel_tune.probe.profile.trial import post_period
from otel_tune.ray_compat.gcs import Gcs, GcsUnreachableError, asking_the_gcs

MAX_POSTS_PER_READING = 100
# A worker's post may be another run's, or come before its actor has been seen.
KEEP_UNCLAIMED_FOR = 20.0


class ProfileReader:
    def __init__(self, gcs: Gcs, run_id: str) -> None:
        self._gcs = gcs
        self._prefixes = [trial_profiles_prefix(run_id)]
        self._trial_of: Callable[[Sponsor], int | None] = lambda sponsor: None
        self._unclaimed: dict[bytes, tuple[float, ProfilePost | None]] = {}
        self._of_workers: dict[int, tuple[float, Tally]] = {}
        """By trial, with when it is due: a hundred workers' posts make one event."""

    def follow_workers(self, job_id: str, trial_of: Callable[[Sponsor], int | None]) -> None:
        self._prefixes.append(worker_profiles_prefix(job_id))
        self._trial_of = trial_of

    def read(self, now: float, *, last: bool) -> Iterator[e.Profiled]:
        with contextlib.suppress(GcsUnreachableError):  # The posts wait for the next reading.
            yield from self._take_posts(now)
        for trial, (due, tally) in list(self._of_workers.items()):
            if now >= due or last:
                del self._of_workers[trial]
                tally.prune(MAX_PLACES_POSTED)
                yield e.Profiled(now, trial, tally.pack())

    def close(self) -> None:
        for prefix in self._prefixes:
            self._gcs.delete_all(prefix, NAMESPACE)

    def _take_posts(self, now: float) -> Iterator[e.Profiled]:
        with asking_the_gcs():
            keys = [key for prefix in self._prefixes for key in self._gcs.keys(prefix, NAMESPACE)]
            new = [key for key in keys if key not in self._unclaimed][:MAX_POSTS_PER_READING]
            found = self._gcs.get(new, NAMESPACE) if new else {}
        self._unclaimed |= {key: (now, _decoded(raw)) for key, raw in found.items()}
        for key, (seen_at, post) in list(self._unclaimed.items()):
            if post and post.sponsor.trial is not None:
                yield e.Profiled(now, post.sponsor.trial, post.profile)
            elif post and (trial := self._trial_of(post.sponsor)) is not None:
                pending = (now + post_period(now) / 2, Tally(MAX_PLACES))
                self._of_workers.setdefault(trial, pending)[1].absorb(post.profile)
            elif post and now - seen_at < KEEP_UNCLAIMED_FOR:
                continue
            self._unclaimed[key] = (seen_at, None)  # Not counted twice if the deletion fails.
            with asking_the_gcs():
                self._gcs.delete(key, NAMESPACE)
            del self._unclaimed[key]


def _decoded(raw: bytes) -> ProfilePost | None:
    try:
        return msgspec.convert(json.loads(raw), ProfilePost)
    except (msgspec.DecodeError, ValueError):  # It must not cost the others their posts.
        return None
