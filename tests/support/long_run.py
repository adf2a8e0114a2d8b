"""The events of a run that goes on for any time, made as they are needed. Benchmarks use it too."""

from dataclasses import dataclass
from itertools import count

from otel_tune.model import events as e
from otel_tune.model.evidence import Frame, Headroom, Inspection, ProcessStats, Worker
from tests.support.samples import sample

REQUEST = e.Request(({"CPU": 1.0},))
SLOTS_A_NODE = 10
STEPS = 2
BEATS_A_STEP = 4


@dataclass
class LongRun:
    """In each round every trial gets an actor, takes its steps, and is paused or fails."""

    slots: int
    step_seconds: float = 290.0
    fails: bool = False
    """Trials fail and are retried, by turns with an error and a death, in place of pausing."""
    reuses_actors: bool = False
    nodes_come_and_go: bool = False
    """Each round, one node is replaced by a new one."""
    stalls: bool = False
    """Each round, the first trial stands still in a new place."""

    def __post_init__(self):
        self.now = 0.0
        self._beat_at = 0.0
        self._serials = count()
        self._nodes = [self._node() for _ in range(-(-self.slots // SLOTS_A_NODE) + 1)]
        self._actors = {}
        self._iteration = 0

    @property
    def plan(self):
        options = {"total_trials": self.slots, "max_failures": -1, "max_pending": 200}
        return e.Plan("long", scheduler="PopulationBasedTraining", **options)

    def opening(self):
        yield e.RunResumes(0.0, "5eed00000000")
        yield e.NodesSeen(0.0, tuple(self._nodes), self.nodes_come_and_go)
        yield e.HoldersSeen(0.0, ("actor Cache",))
        for trial in range(self.slots):
            yield e.TrialAdded(0.0, trial, f"t{trial:05d}", _config(trial, 0), request=REQUEST)
        yield e.SearchFinished(0.0)

    def round(self, number):
        trials = range(self.slots)
        for trial in trials:
            yield from self._assign(trial, number)
        yield from self._wait(4.0)
        for trial in trials:
            yield e.ActorReady(self.now, trial, 1.0, 0.0, self._worker(trial))
            yield e.StatusChanged(self.now, trial, e.Status.RUNNING)
        yield from self._calls(e.Call.RESTORE, 2.0)
        for step in range(STEPS):
            yield from self._step(number, stalls=self.stalls and step == 1)
        yield from self._calls(e.Call.SAVE, 3.0)
        for trial in trials:
            yield from self._leave(trial, number)
        yield from self._wait(1.0)
        if not self.reuses_actors:
            yield from (e.ActorEnded(self.now, self._actors.pop(trial)) for trial in trials)
        if self.nodes_come_and_go:
            self._nodes = [*self._nodes[1:], self._node()]
            yield e.NodesSeen(self.now, tuple(self._nodes), True)
        yield e.StatsTaken(self.now, self._stats(number))
        yield e.DriverCall(self.now, 0.5, "PBT.on_trial_result", e.Work.SCHEDULER)
        yield e.GcsTimed(self.now, 0.002)
        yield e.SpillSeen(self.now, number, 0.0, 10**9)
        yield e.OwnCost(self.now, number / 100)
        yield from self._wait(10.0)

    def _assign(self, trial, number):
        reused = trial in self._actors
        if not reused:
            self._actors[trial] = next(self._serials)
        yield e.StatusChanged(self.now, trial, e.Status.PENDING)
        yield e.PlacementRequested(self.now, trial, REQUEST)
        yield e.ConfigChanged(self.now, trial, _config(trial, number))
        yield e.ActorAssigned(self.now, trial, self._actors[trial], reused, f"{number:036x}")

    def _step(self, number, *, stalls):
        trials, began = range(self.slots), self.now
        yield from (e.CallSent(began, trial) for trial in trials)
        if stalls:
            yield from self._stall(number)
        yield from self._wait(self.step_seconds, BEATS_A_STEP)
        self._iteration += 1
        for trial in trials:
            seconds = self.now - began if stalls and not trial else self.step_seconds - 0.01
            yield e.StepDone(self.now, trial, seconds, self._iteration, 1 / self._iteration)
            yield e.StatsTaken(self.now, self._stats(number), self._actors[trial])

    def _stall(self, number):
        """Only a live run raises alerts, so they are made here."""
        began, stack = self.now, (Frame("load", "/app/train.py", number, True, "lock.acquire()"),)
        yield from self._wait(40.0)
        seen = sample(number, self._worker(0), 40.0, 5.0, still_for=39.0, stack=stack)
        yield e.ProbeSampled(self.now, 0, began, seen)
        yield e.WorkerInspected(self.now, 0, began, Inspection("alive", stack))
        key, kind = f"trial_stalled:load:{number}", e.Kind.TRIAL_STALLED
        fields = (e.Severity.WARNING, ("t00000",), "It is blocked.", "Look.", stack, began)
        yield e.Alerted(self.now, key, kind, *fields, {"phase": "training"})
        yield from self._wait(10.0 + number % 7)
        yield e.ProbeSampled(
            self.now, 0, began, sample(number, seen.worker, 40.0, 5.0, advancing=True, stack=stack)
        )
        yield e.AlertCleared(self.now, key)

    def _calls(self, call, seconds):
        yield from (e.CallSent(self.now, trial, call) for trial in range(self.slots))
        yield from self._wait(seconds)
        yield from (e.CallDone(self.now, t, call, seconds, 10**6) for t in range(self.slots))

    def _leave(self, trial, number):
        if self.fails:
            yield e.TrialFailed(self.now, trial, _failure(self._actors[trial], died=number % 2))
        else:
            yield e.Decided(self.now, trial, "PAUSE")
        yield e.StatusChanged(self.now, trial, e.Status.PENDING if self.fails else e.Status.PAUSED)
        if not self.reuses_actors:
            yield e.ActorDismissed(self.now, self._actors[trial])

    def _wait(self, seconds, beats=1):
        for _ in range(beats):
            self.now = round(self.now + seconds / beats, 6)
            busy = e.Busy("PBT.on_trial_result", e.Work.SCHEDULER, 1, 0.01)
            free = {name: 1.0 for node in self._nodes for name in node.total}
            yield e.UsageSeen(self.now, free, 1, (e.Demand(REQUEST, 1),))
            yield e.Heartbeat(self.now, self.now - self._beat_at - busy.seconds, (busy,))
            self._beat_at = self.now

    def _node(self):
        address = f"node-{next(self._serials)}"
        return e.Node(f"id-{address}", address, True, {"CPU": 10.0, f"node:{address}": 1.0})

    def _worker(self, trial):
        node = self._nodes[trial // SLOTS_A_NODE]
        return Worker(node.address, 1000 + self._actors[trial], node.id)

    def _stats(self, number):
        headroom = tuple(
            Headroom(resource, place, 10**10 + number % 3, 10**11)
            for resource, place in (("memory", "the machine"), ("disk", "/tmp/ray"))
        )
        return ProcessStats(
            {"MainThread": 1, "RunnerThread": 1}, 30, 10**9, 0, headroom, 8.0, 50.0, 60.0
        )


def _config(trial, number):
    return {"lr": 1 / (trial + number + 1), "width": trial, "model": "resnet"}


def _failure(actor, *, died):
    if died:
        said = f"The actor died unexpectedly.\n\tactor_id: {actor:032x}\n" + "Worker exit. " * 50
        return e.Failure("ActorDiedError", said, said, True)
    return e.Failure("ValueError", f"bad batch {actor}", f"pid={actor}\n" + "  File ...\n" * 700)
