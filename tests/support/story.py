"""Build the events of a run without Ray: say what each trial does, and when."""

from functools import partial

from msgspec.structs import replace

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.diagnosis.progress import has_moved
from otel_tune.hooks.result_reader import ResultReader, objective_of
from otel_tune.journal.format import FILE_NAME, HEADER, encode_block
from otel_tune.journal.store import folder_name
from otel_tune.model import events as e
from otel_tune.model import placement
from otel_tune.model.evidence import Frame, Worker
from otel_tune.model.summary import Compacted
from otel_tune.runtime.alerts import Alerter
from otel_tune.timeline.summarize import summarize
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.views import Feed
from tests.support.samples import sample

ONE_CPU = e.Request(({"CPU": 1.0},))
STACK = (
    Frame("train", "/app/train.py", 30, True, "next_batch()"),
    Frame("next_batch", "/app/train.py", 22, True, "return batches.get()"),
    Frame("get", "/lib/queue.py", 171, False),
)


class Story:
    """Events may be told in any order. Heartbeats and the cluster's usage are filled in."""

    def __init__(self, nodes=({"CPU": 4.0},), *, autoscaling=False, beat=1.0, start=(), **plan):
        plan = {"name": "cifar", "path": "/results/cifar", "max_pending": 200} | plan
        driver = e.Driver("head", 4242, 0.0, "another machine")
        self.start = e.RunStarted(0.0, "5eed00000001", 1.7e9, driver, e.Plan(**plan))
        self.start = replace(self.start, **dict(start))
        self.nodes = [e.Node(f"n{i}", f"node-{i}", True, total) for i, total in enumerate(nodes)]
        self.told = [e.NodesSeen(0.0, tuple(self.nodes), autoscaling)]
        self.trials = []
        self.held_outside = {}
        self.demand = ()
        self.autoscaler = None
        self.printed = []
        self.results = ResultReader(self.start.plan, self.tell)
        self._beat = beat
        self._busy = []

    def trial(self, at=0.0, request=ONE_CPU, **config):
        self.trials.append(TrialStory(self, len(self.trials), at, request, config))
        return self.trials[-1]

    def tell(self, *events):
        self.told += events

    def driver_busy(self, culprit, work, start, end, stack=()):
        self._busy.append((culprit, work, start, end, stack))
        self.tell(e.DriverCall(end, end - start, culprit, work))

    def play(self, until=None, *, observe=None, live=False):
        """Fold up to `until`, or to a clean end. `live` also announces, as a recorder would."""
        end = max(event.at for event in self.told) if until is None else until
        timeline = Timeline(self.start, has_moved)
        self.feed = feed = Feed(timeline, observe(timeline) if observe else [])
        alerter = Alerter(timeline, self.printed.append)
        self.events = [self.start]

        def apply(event):
            self.events.append(event)
            feed.apply(event)

        told = sorted((event for event in self.told if event.at <= end), key=lambda x: x.at)[::-1]
        before = 0.0
        while before < end:
            at = min(end, before + self._beat)
            while told and told[-1].at <= at:
                apply(told.pop())
            apply(self._usage(timeline, at))
            apply(self._heartbeat(before, at))
            for event in alerter.review(diagnose(timeline)) if live else ():
                apply(event)
            before = at
        if until is None:
            apply(e.RunEnded(end, e.RunStatus.FINISHED))
        return timeline

    def findings(self, until=None, *, live=False):
        return diagnose(self.play(until, live=live))

    def alarms(self, until=None, *, live=False):
        return [f for f in self.findings(until, live=live) if f.severity is not e.Severity.NOTE]

    def compact(self, at):
        """The events of the last playing, with a summary in place of those up to `at`."""
        timeline, later = Timeline(self.start, has_moved), self.events[:0:-1]
        while later and later[-1].at <= at:
            timeline.apply(later.pop())
        return [self.start, Compacted(timeline.now, 1), *summarize(timeline), *reversed(later)]

    def write(self, runs_folder, until=None, *, live=True, compacted_at=None):
        self.play(until, live=live)
        events = self.events if compacted_at is None else self.compact(compacted_at)
        journal = runs_folder / folder_name(self.start) / FILE_NAME
        journal.parent.mkdir(parents=True)
        blocks = (events[i : i + 50] for i in range(0, len(events), 50))
        journal.write_bytes(HEADER + b"".join(map(encode_block, blocks)))
        return journal

    def _usage(self, timeline, at):
        used = placement.total([timeline.reserved(), self.held_outside])
        free = placement.total([timeline.cluster.total, placement.scaled(used, -1)])
        slots = placement.slots(timeline.next_request(), [free])
        return e.UsageSeen(at, free, slots, self.demand, self.autoscaler)

    def _heartbeat(self, before, at):
        rows, open_call = [], None
        for culprit, work, start, end, stack in self._busy:
            if start < at and end > before:
                rows.append(
                    e.Busy(culprit, work, int(end <= at), min(end, at) - max(start, before))
                )
                if end > at >= start + 1:
                    open_call = e.OpenCall(culprit, work, start, stack)
        return e.Heartbeat(at, at - before - sum(r.seconds for r in rows), tuple(rows), open_call)


class TrialStory:
    """Each method tells what happens next, and moves this trial's clock on."""

    def __init__(self, story, number, at, request, config):
        self.story, self.number, self.at, self.request = story, number, at, request
        self.id = f"t{number:05d}"
        self.iteration = 0
        self.actor = None
        self.last_result = {}
        self.worker = Worker("node-0", 1000 + number, "n0")
        self._tell(e.TrialAdded, self.id, config, e.Status.PENDING, 0, request)
        self._tell(e.PlacementRequested, request)

    def _tell(self, shape, *fields):
        self.story.tell(shape(round(self.at, 6), self.number, *fields))

    def wait(self, seconds):
        self.at += seconds
        return self

    def assign(self, at=None):
        self.at = self.at if at is None else at
        self.actor = len(self.story.told)
        self._tell(e.StatusChanged, e.Status.PENDING)
        self._tell(e.ActorAssigned, self.actor, False, f"group-{self.number}")
        self.began = round(self.at, 6)
        return self

    def begin(self, at=None, *, process=0.1, setup=0.1):
        self.assign(at).wait(process + setup)
        self._tell(e.ActorReady, setup, 0.0, self.worker)
        self._tell(e.StatusChanged, e.Status.RUNNING)
        return self

    def send(self, call=e.Call.TRAIN):
        self._tell(e.CallSent, call)
        self.began = round(self.at, 6)
        return self

    def answer(self, seconds, *, wait=0.0, transfers=()):
        self.at = self.began + seconds + wait
        self.iteration += 1
        self._tell(e.StepDone, seconds, self.iteration, 1 / self.iteration, transfers)
        return self

    def steps(self, count, seconds, **how):
        for _ in range(count):
            self.send().answer(seconds, **how)
        return self

    def reports(self, results, seconds=1.0):
        """A step for each result, read as the hooks would. A bare value is the objective's."""
        plan = self.story.start.plan
        for result in results:
            result = result if isinstance(result, dict) else {plan.metric: result}
            self.send().wait(seconds)
            self.iteration += 1
            self.last_result = result = {"training_iteration": self.iteration} | result
            objective = objective_of(result, plan.metric)
            self.story.results.read(round(self.at, 6), self.number, result, objective)
            self._tell(e.StepDone, seconds, self.iteration, objective)
        return self

    def resume(self, iteration=None, **resumed):
        """Back on an actor, with a checkpoint of that iteration or with none."""
        self.begin().iteration = iteration or 0
        if iteration is not None:
            self.call(e.Call.RESTORE, 0.0)
        self._tell(partial(e.Resumed, **resumed))
        return self

    def stopped_by_scheduler(self):
        self._tell(e.Decided, "STOP")
        return self.end()

    def call(self, call, seconds, size=None):
        self.send(call).wait(seconds)
        self._tell(e.CallDone, call, seconds, size)
        return self

    def seen(self, age, **facts):
        """What the probe posts when the open call is `age` old."""
        self.at = self.began + age
        seen = sample(1, self.worker, age, 5.0, **{"stack": STACK} | facts)
        self._tell(e.ProbeSampled, self.began, seen)
        return self

    def silent(self, since_age, inspection=None):
        self.at = self.began + since_age + 8
        self._tell(e.WentSilent, self.began, self.began + since_age, self.worker)
        return self.inspected(inspection) if inspection else self

    def inspected(self, inspection):
        self._tell(e.WorkerInspected, self.began, inspection)
        return self

    def stats(self, stats):
        self.story.tell(e.StatsTaken(self.at, stats, self.actor))
        return self

    def pause(self):
        self._tell(e.StatusChanged, e.Status.PAUSED)
        return self._release()

    def fail(self, kind="ValueError", *, died=False, retry=False, message="it broke"):
        self._tell(e.TrialFailed, e.Failure(kind, message, "Traceback ...", died))
        if not retry:
            return self.end(e.Status.ERROR)
        self.iteration = 0
        self._tell(e.StatusChanged, e.Status.PENDING)
        self._tell(e.PlacementRequested, self.request)
        return self._release()

    def killed(self, *, retry=True, action=e.Action.KILL, helped=False, stacks=()):
        summary = f"{e.WE_ENDED} {self.id}, as it was asked to."
        self.story.tell(e.Acted(self.at, action, self.number, summary, 700.0, stacks, helped))
        return self.wait(0.1).fail("ActorDiedError", died=True, retry=retry, message=summary)

    def end(self, status=e.Status.TERMINATED):
        self._tell(e.StatusChanged, status)
        reached = self.story.results.trial_ended(self.number, self.last_result)
        known = (
            self.iteration,
            objective_of(self.last_result, self.story.start.plan.metric),
            reached,
        )
        self._tell(e.TrialEnded, *(known if self.last_result else ()))
        return self._release()

    def _release(self):
        if self.actor is not None:
            self.story.tell(e.ActorEnded(round(self.at, 6), self.actor))
        return self
