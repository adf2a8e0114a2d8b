"""The thread that asks Ray. It is apart from the recorder because Ray can block for ever."""

import contextlib
import json
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from otel_tune.inspector.autoscaler import AutoscalerReader
from otel_tune.inspector.call_monitor import Subject, Vigil, look_with_source
from otel_tune.inspector.pending_inspection import PendingLook
from otel_tune.model import events as e
from otel_tune.model import placement
from otel_tune.model.evidence import Sighting, Stack
from otel_tune.probe.kv_store import NAMESPACE, TIMEOUT, actor_key, control_store, run_prefix
from otel_tune.ray_compat import cluster
from otel_tune.ray_compat.preload import preload
from otel_tune.util.decoding import decode
from otel_tune.util.guard import guard, warn_once
from otel_tune.util.settings import Settings

TICK = 0.5
# These bound what watching costs, however many trials are overdue.
MOST_READS_A_TICK = 60
STILL_READS_A_SECOND = 20
MOST_LOOKS_AT_ONCE = 2
MOST_LOOKS_AT_ONE_PLACE = 3
# Asking takes at most this share of the time, so a slow control store is asked less.
ASKING_SHARE = 0.02
SLOW_ANSWER = 0.5
RARE_QUESTIONS_EVERY = 10.0
MAX_PLACES_REMEMBERED = 1000


class Brief(NamedTuple):
    """What the recorder wants to know."""

    subjects: tuple[Subject, ...] = ()
    request: e.Request = e.Request()
    blocked: bool = False
    """Resources are in use outside the experiment while its trials wait."""
    own_groups: frozenset[str] = frozenset()
    own_pids: frozenset[int] = frozenset()


class Inspector:
    def __init__(
        self,
        run_id: str,
        settings: Settings,
        emit: Callable[[e.Event], None],
        now: Callable[[], float],
        local_post: Callable[[int], Sighting | None] | None,
    ) -> None:
        self.brief = Brief()
        self.cpu_seconds = 0.0
        self.thread = threading.Thread(target=self._run, name="otel-tune-inspector", daemon=True)
        self._run_id = run_id
        self._settings = settings
        self._emit = emit
        self._now = now
        self._local_post = local_post
        self._store: Any = None if local_post else control_store()
        self._stopped = threading.Event()
        self._subjects: tuple[Subject, ...] = ()
        self._vigils: dict[tuple[int, float], Vigil] = {}
        self._looks: dict[Vigil, PendingLook] = {}
        self._looked_at: dict[Stack, int] = {}
        self._told: dict[type, tuple[object, ...]] = {}
        self._due: dict[str, float] = {}
        self._autoscaler = AutoscalerReader()
        self._slow = False
        if self._store is not None:
            with guard("preparing to inspect the cluster"):
                preload()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        while not self._stopped.is_set():
            # Guarded apart and tick by tick, so that a fault costs one reading of one kind.
            with guard("inspecting the cluster"):
                if self._store is not None and self._is_due("cluster", 1.0):
                    self._read_cluster()
            with guard("following overdue calls"):
                self._follow_calls()
            self.cpu_seconds = time.thread_time()
            self._stopped.wait(TICK)
        # The cluster may be gone by now, and then so is all that there was to tidy.
        with contextlib.suppress(Exception):
            for look in self._looks.values():
                look.cancel()
            if self._store is not None:
                prefix = run_prefix(self._run_id)
                self._store.internal_kv_del(prefix, True, NAMESPACE, timeout=TIMEOUT)
        self._store = None

    def _is_due(self, question: str, every: float) -> bool:
        now = self._now()
        if now < self._due.get(question, 0.0):
            return False
        self._due[question] = now + every - TICK / 10
        return True

    def _tell_if_changed(self, event: e.Event) -> None:
        if self._told.get(type(event)) != event[1:]:
            self._told[type(event)] = event[1:]
            self._emit(event)

    def _read_cluster(self) -> None:
        began, state = self._now(), None
        try:
            state = cluster.read_state(self._store)
        except (AttributeError, TypeError) as error:
            warn_once(f"can't read this Ray's cluster state ({error}); lost: why trials wait.")
            self._due["cluster"] = float("inf")
        except Exception:  # No answer in time, which the latency below records.
            pass
        now = self._now()
        took = round(now - began, 4)
        self._due["cluster"] = max(self._due["cluster"], began + min(10.0, took / ASKING_SHARE))
        if self._slow or took >= SLOW_ANSWER or self._is_due("latency", 60.0):
            self._emit(e.ControlStoreTimed(now, took))
        self._slow = took >= SLOW_ANSWER
        if state is None or not state.nodes:
            return
        brief = self.brief
        self._autoscaler.read(self._store, state, now)
        self._tell_if_changed(e.NodesSeen(now, state.nodes, self._autoscaler.autoscaling))
        free = placement.total(state.free)
        needed = placement.total(brief.request.bundles)
        free = {name: left for name, left in free.items() if name in needed or ":" not in name}
        slots = placement.slots(brief.request, state.free)
        self._tell_if_changed(
            e.UsageSeen(now, free, slots, state.demand, self._autoscaler.activity)
        )
        # Each of these leans on more of Ray's internals, and is only a detail.
        with contextlib.suppress(Exception):
            if brief.blocked and self._is_due("holders", 3 * RARE_QUESTIONS_EVERY):
                holders = cluster.read_holders(brief.own_groups, brief.own_pids)
                self._tell_if_changed(e.HoldersSeen(self._now(), holders))
        with contextlib.suppress(Exception):
            if state.store_is_filling and self._is_due("spill", RARE_QUESTIONS_EVERY / 2):
                self._tell_if_changed(cluster.read_spill(self._now()))

    def _follow_calls(self) -> None:
        if (subjects := self.brief.subjects) is not self._subjects:
            self._subjects = subjects
            self._keep_vigils()
        now = self._now()
        due = [vigil for vigil in self._vigils.values() if vigil.next_read <= now]
        due = sorted(due, key=lambda vigil: vigil.next_read)[:MOST_READS_A_TICK]
        for vigil in due:
            crowd = len(self._vigils) / STILL_READS_A_SECOND if vigil.is_known_still else 0.0
            vigil.next_read = now + max(crowd, min(3.0, self._settings.stall_after / 20))
        try:
            posts = self._read_posts([vigil.subject.actor for vigil in due])
        except Exception:  # With the control store away, silence would prove nothing.
            return
        for vigil, post in zip(due, posts, strict=True):
            with guard("reading a probe's post"):
                for event in vigil.read(post, self._now()):
                    if not (self._local_post and isinstance(event, e.WentSilent)):
                        self._emit(event)
        if self._store is not None and not self._stopped.is_set():
            self._look_from_outside()

    def _keep_vigils(self) -> None:
        known, self._vigils = self._vigils, {}
        for subject in self._subjects:
            key = (subject.trial, subject.began)
            vigil = self._vigils[key] = known.get(key) or Vigil(subject, self._settings.stall_after)
            vigil.subject = subject

    def _read_posts(self, actors: list[int]) -> list[Sighting | None]:
        if self._local_post:
            return list(map(self._local_post, actors))
        keys = [actor_key(self._run_id, actor) for actor in actors]
        found = self._store.internal_kv_multi_get(keys, NAMESPACE, timeout=TIMEOUT) if keys else {}
        return [_decoded(found.get(key)) for key in keys]

    def _look_from_outside(self) -> None:
        now = self._now()
        for vigil, pending in list(self._looks.items()):
            del self._looks[vigil]  # First, so that a look that raises is not polled for ever.
            if look := pending.poll(now):
                vigil.saw(look, now)
                subject = vigil.subject
                self._emit(e.LookedAt(now, subject.trial, subject.began, look_with_source(look)))
            else:
                self._looks[vigil] = pending
        for vigil in self._vigils.values():
            if len(self._looks) >= MOST_LOOKS_AT_ONCE:
                return
            if vigil.latest is None or vigil in self._looks or not vigil.wants_look(now):
                continue
            vigil.looked = True
            silent, place = vigil.silent_since is not None, vigil.latest.stack
            if not silent and self._count_look(place) > MOST_LOOKS_AT_ONE_PLACE:
                continue
            self._looks[vigil] = PendingLook(
                vigil.latest, silent=silent, may_signal=self._settings.signals, now=now
            )

    def _count_look(self, place: Stack) -> int:
        """The place that was last asked about longest ago is forgotten first."""
        count = self._looked_at[place] = self._looked_at.pop(place, 0) + 1
        if len(self._looked_at) > MAX_PLACES_REMEMBERED:
            del self._looked_at[next(iter(self._looked_at))]
        return count


def _decoded(post: bytes | None) -> Sighting | None:
    try:
        return decode(Sighting, json.loads(post)) if post else None
    except ValueError:  # It must not cost the other trials their posts.
        return None
