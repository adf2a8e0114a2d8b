"""Fetch the watchers' posts, and keep the keys that tell them to post."""

import contextlib
import json
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import ray.cloudpickle

from otel_tune.model.nested import Farewell, TaskTotal, WorkerPost
from otel_tune.probe.kv_store import FAREWELL_SUFFIX, NAMESPACE, job_prefix, wanted_key
from otel_tune.probe.nested.planting import FUNCTION_TABLE, code_key
from otel_tune.probe.nested.watcher import FORGET_TOTALS_AFTER, Starter, WatcherConfig
from otel_tune.probe.ownership import users_packages
from otel_tune.ray_compat.gcs import Gcs

# For a busy machine, and for the GCS's round trips.
GRACE = 2.0

_decoder = msgspec.json.Decoder(WorkerPost)
_farewell_decoder = msgspec.json.Decoder(Farewell)


class Calls(NamedTuple):
    """Finished calls of one function, on the run's clock."""

    number: int
    began: float
    ended: float
    seconds: float
    longest: float
    cpu_seconds: float


@dataclass(slots=True)
class Poster:
    """A watched process, as last heard from."""

    raw: bytes
    post: WorkerPost
    posted_at: float
    is_new: bool = True
    """The post came with the latest reading."""
    counted: dict[int, TaskTotal] = field(default_factory=dict)
    """By serial, how much of each of its totals has been credited to a trial."""
    raw_farewell: bytes = b""

    def silent_since(self, now: float) -> float | None:
        due = None if self.post.next_in is None else self.posted_at + self.post.next_in
        return due if due is not None and now > due + GRACE else None

    def take_farewell(self, raw: bytes, now: float) -> None:
        """Bring the post's totals up to date. Their ages stay those at the time of the post."""
        if raw == self.raw_farewell:
            return
        self.raw_farewell = raw
        post, farewell = self.post, _farewell_decoder.decode(raw)
        if farewell.follows != post.serial:
            return
        later_by = min(farewell.later_by, now - self.posted_at)
        totals = tuple(
            each._replace(began_ago=each.began_ago - later_by, ended_ago=each.ended_ago - later_by)
            for each in farewell.totals
        )
        # What was open is now in the totals, and its CPU must not count twice.
        tasks = tuple(task._replace(cpu_seconds=0.0) for task in post.sample.tasks)
        self.post = post._replace(totals=totals, sample=post.sample._replace(tasks=tasks))

    def take_uncounted(self, total: TaskTotal) -> Calls | None:
        """The calls of one of its totals that have not been credited to any trial."""
        nothing = total._replace(calls=0, seconds=0.0, cpu_seconds=0.0, ended_ago=total.began_ago)
        before = self.counted.get(total.serial, nothing)
        self.counted[total.serial] = total
        if not (count := total.calls - before.calls):
            return None
        seconds, ended = total.seconds - before.seconds, self.posted_at - total.ended_ago
        began = ended - seconds
        if count > 1:  # All that is known is that they came after the last that was counted.
            counted_for = before.began_ago - before.ended_ago
            began = min(began, self.posted_at - total.began_ago + counted_for)
        cpu_seconds, longest = total.cpu_seconds - before.cpu_seconds, min(total.longest, seconds)
        return Calls(count, max(0.0, began), max(0.0, ended), seconds, longest, cpu_seconds)


class WorkerPosts:
    def __init__(self, gcs: Gcs, config: WatcherConfig) -> None:
        self.by_worker: dict[str, Poster] = {}
        self._gcs = gcs
        self._config = config
        self._prefix = job_prefix(config.job_id)
        self._code: bytes | None = ray.cloudpickle.dumps(Starter(config))
        self._read_at = 0.0

    def read(self, now: float) -> None:
        gcs, job_id = self._gcs, self._config.job_id
        if self._code is not None:
            gcs.put(code_key(job_id), self._code, FUNCTION_TABLE)
            self._code = None
        keys = gcs.keys(self._prefix, NAMESPACE)
        found = gcs.get(keys, NAMESPACE) if keys else {}
        # Checked each time, since another run of this job deletes it when it ends.
        config = self._config
        wanted = json.dumps([config.stall_after, config.profiles, users_packages()]).encode()
        if found.pop(wanted_key(job_id), None) != wanted:
            gcs.put(wanted_key(job_id), wanted, NAMESPACE)
        for poster in self.by_worker.values():
            poster.is_new = False
        for key, raw in found.items():
            if not key.endswith(FAREWELL_SUFFIX):
                worker_id = key.removeprefix(self._prefix).decode()
                self._take(worker_id, raw, now)
                farewell = found.get(key + FAREWELL_SUFFIX)
                if farewell and worker_id in self.by_worker:
                    with contextlib.suppress(msgspec.DecodeError):
                        self.by_worker[worker_id].take_farewell(farewell, now)
        self._read_at = now

    def forget_all_but(self, needed: set[str], now: float) -> None:
        """Dead workers leave their last post behind."""
        patience = (FORGET_TOTALS_AFTER + 2) * self._config.stall_after
        for worker_id, poster in list(self.by_worker.items()):
            if worker_id not in needed and now - poster.posted_at > patience:
                key = self._prefix + worker_id.encode()
                if poster.raw_farewell:
                    self._gcs.delete(key + FAREWELL_SUFFIX, NAMESPACE)
                self._gcs.delete(key, NAMESPACE)
                del self.by_worker[worker_id]

    def close(self) -> None:
        self._gcs.delete_all(self._prefix, NAMESPACE)

    def _take(self, worker_id: str, raw: bytes, now: float) -> None:
        known = self.by_worker.get(worker_id)
        if known and known.raw == raw:
            return
        try:
            post = _decoder.decode(raw)
        except msgspec.DecodeError:  # It must not cost the other workers their posts.
            return
        # The worker's clock is believed only if it places the post between two readings.
        by_its_clock = now - (time.time() - post.sent_unix)
        posted_at = by_its_clock if self._read_at - 0.1 <= by_its_clock <= now else now
        counted = known.counted if known else {}
        kept = {t.serial: counted[t.serial] for t in post.totals if t.serial in counted}
        self.by_worker[worker_id] = Poster(raw, post, posted_at, counted=kept)
