"""Add nested workers to a trial's story."""

from otel_tune.model import events as e
from otel_tune.model.evidence import Activity, Frame, Peak, RayWait, Signal, TaskRef, Wait, Worker
from otel_tune.model.nested import OpenTask, Role, Usage, WorkerSample
from tests.support.samples import sample

UNTIMED = Wait(has_timeout=False)


def stack_at(function, line=41):
    return (Frame(function, "/app/data.py", line, True, "..."),)


def waiting_for(*workers, timeout=None):
    """The facts of a sample whose thread is in `ray.get` on each worker's open call."""
    tasks = tuple(TaskRef(f"call-{each.id}", each.id * each.is_actor) for each in workers)
    return {"waits_on_ray": True, "ray_wait": RayWait(tasks, timeout), "wait": UNTIMED}


class WorkerStory:
    """A process that joins the trial's tree at the trial's present moment."""

    def __init__(
        self, trial, role=Role.ACTOR, name="Rollouts", *, parent=None, shared=False, **more
    ):
        self.trial = trial
        self.id = f"w{len(trial.story.told)}"
        self.is_actor = role is not Role.TASK
        worker = Worker(more.pop("host", "node-0"), 5000 + len(trial.story.told), "n0")
        number, parent_id = None if shared else trial.number, parent.id if parent else ""
        process = e.Process(self.id, number, parent_id, role, name, worker, trial.at)
        self.process = process._replace(**{"usage": Usage(2.0, 0.0, 80_000_000)} | more)
        self.seen(trial.at)

    def seen(self, at, *, is_active=True, **changes):
        self.process = self.process._replace(**changes)
        self.trial.story.tell(e.ProcessSeen(at, self.process, is_active))
        return self

    def ran(self, name, began, ended, calls=1):
        seconds = ended - began
        times = (began, ended, calls, seconds, seconds / calls)
        self.trial.story.tell(e.TasksRan(ended, self.trial.number, self.id, name, *times))
        return self

    def in_a_call(self, at, function="work", *, concurrent=False, collective="", **facts):
        """`still_for`, `spinning_for` or `advancing` say how that call is doing."""
        facts = {"stack": stack_at(function), "wait": UNTIMED} | facts
        in_one_place_for = facts.pop("in_one_place_for", facts.get("still_for", 0.0))
        seen = sample(1, self.process.worker, at, 5.0, **facts)
        peaks = seen.activity.peaks | {Signal.LEFT_CALL.value: (Peak(in_one_place_for, 1.0),)}
        watched_for = max(seen.activity.watched_for, in_one_place_for)
        activity = seen.activity._replace(
            watched_for=watched_for, peaks=peaks, collective=collective
        )
        task_id = "" if self.process.role is Role.RANK else f"call-{self.id}"
        task = OpenTask(task_id, function, seen._replace(activity=activity), concurrent)
        return self.sampled(at, tasks=(task,))

    def sampled(self, at, *, serving=False, computing=False, silent_since=None, **facts):
        signals = {Signal.CALL_FINISHED: serving, Signal.PROCESS_CPU: computing}
        peaks = {signal.value: (Peak(0.0, 1.0),) for signal, is_on in signals.items() if is_on}
        seen = WorkerSample(Activity(1000.0, peaks), **facts)
        self.trial.story.tell(e.WorkerSampled(at, self.process.trial, self.id, seen, silent_since))
        return self

    def inspected(self, at, inspection):
        self.trial.story.tell(e.NestedInspected(at, self.process.trial, self.id, inspection))
        return self


def train_workers(trial, count):
    """Ray Train's controller, and its ranks."""
    controller = WorkerStory(trial, Role.CONTROLLER, "TrainController").sampled(trial.at)
    ranks = [
        WorkerStory(trial, Role.RANK, "RayTrainWorker", parent=controller, ordinal=rank)
        for rank in range(count)
    ]
    return controller, ranks
