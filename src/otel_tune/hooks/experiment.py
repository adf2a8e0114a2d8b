"""Turn one controller's calls into events. Each method serves a row of `patches`."""

import contextlib
import sys
import time
from typing import Any, ClassVar

import ray
from msgspec.structs import replace

from otel_tune.hooks import reading
from otel_tune.hooks.driver_clock import DriverClock
from otel_tune.hooks.killer import Killer
from otel_tune.hooks.plugins import PluginTimers
from otel_tune.hooks.result_reader import ResultReader, Usual, objective_of, own_count
from otel_tune.hooks.sink import Sink
from otel_tune.hooks.time_account import TimeAccount
from otel_tune.hooks.weighing import heaviest_in_result
from otel_tune.model import events as e
from otel_tune.model.evidence import REPLY, CheckpointTransfer, Timing
from otel_tune.probe.actor import PROBE_CONFIG, install_probe
from otel_tune.ray_compat import capabilities
from otel_tune.ray_compat.controller import (
    TRIAL_INFO,
    Controller,
    class_sent_to_workers,
    is_anothers,
    is_repeat,
    last_result,
)
from otel_tune.ray_compat.plugins import plugins_of
from otel_tune.util.capability import Capability
from otel_tune.util.guard import report_fault
from otel_tune.util.redaction import clean_text, flatten_config, learn_config

_CALLS = {
    "train": e.Call.TRAIN,
    "train_buffered": e.Call.TRAIN,
    "save": e.Call.SAVE,
    "restore": e.Call.RESTORE,
}
_ENDED = ("TERMINATED", "ERROR")


class TracedExperiment:
    """The hooks' state for one running `TuneController`."""

    awaiting_placement: ClassVar[set["TracedExperiment"]] = set()

    def __init__(self, sink: Sink, controller: Controller, plan: e.Plan) -> None:
        self.sink = sink
        self.controller = controller
        self.numbers: dict[str, int] = {}
        self.clock = DriverClock(sink.clock, self.numbers)
        self.accounts: dict[Capability, TimeAccount] = {}
        """The account that each timed patch charges, by the patch's target."""
        self.usual_results: dict[Any, Usual] = {}
        """By trial. Such a result needs no more than its `StepDone`."""
        self.emit, self.log = sink.emit, self.clock.log.extend
        self._now = sink.now
        self._metric, self._is_function = plan.metric, plan.is_function
        self._probing = capabilities.PROBE.is_available
        self._plugins = PluginTimers(sink, self.clock, self.numbers)
        self._results = ResultReader(plan, sink.emit)
        self._resuming: dict[int, bool] = {}
        """Trials that are back on an actor, and whether each has another trial's checkpoint."""
        self._emitted_status: dict[int, str] = {}
        self._emitted_config: dict[int, int] = {}
        self._actor_numbers: dict[Any, int] = {}
        self._actors_seen = 0
        self._killer = Killer(controller, self._actor_numbers)
        self._unplaced: set[Any] = set()
        self._stopping: dict[Any, Any] = {}
        self._passing_through: Any = None
        self._leaving: Any = None
        self._stop_sent_at: float | None = None
        self._last_error: int | None = None
        self._search_finished = False
        self._is_cut_short = False
        # fit() may itself be called inside an `except` block.
        self._error_outside = sys.exc_info()[1]
        self.ending: tuple[e.RunStatus, e.Failure | None] = (e.RunStatus.INTERRUPTED, None)

    def begin(self) -> None:
        killer = self._killer if capabilities.KILLING.is_available else None
        self.sink.start(self.clock.heartbeat, None, self.clock.take_calls, killer)
        for trial in self.controller.tunes.get_trials():
            self.trial_added(None, trial)
        if capabilities.PLUGINS.is_available:
            self._plugins.watch(plugins_of(self.controller.tunes))

    def cleaning_up(self) -> None:
        error = sys.exc_info()[1]
        if error is not None and error is not self._error_outside:
            self.raised(error)
        elif self.controller.tunes.is_finished():
            self.ending = (e.RunStatus.FINISHED, None)
        self._is_cut_short = self.ending[0] is not e.RunStatus.FINISHED

    def raised(self, error: BaseException) -> None:
        if isinstance(error, Exception) and self.ending[1] is None:
            self.ending = (e.RunStatus.FAILED, reading.failure_of(error))

    def finish(self) -> None:
        self.awaiting_placement.discard(self)
        self._plugins.release()
        self._killer.errands.close()
        self.sink.finish(*self.ending)

    def check_on_loop(self) -> None:
        """In every turn, or every few in a fast loop."""
        self.clock.check(spins=not self.controller.has_actors)
        if not self._unplaced:
            self.awaiting_placement.discard(self)
        if self._killer.errands.waiting:
            self._killer.errands.run()

    # Trials

    def trial_added(self, _: None, trial: Any) -> None:
        self._plugins.attach()  # Tune has just unpickled the trainable.
        number = self.numbers[trial.trial_id] = len(self.numbers)
        config = self._config_of(trial)
        self._emitted_status[number], self._emitted_config[number] = (
            trial.status,
            hash(repr(config)),
        )
        self.emit(
            e.TrialAdded(
                self._now(),
                number,
                trial.trial_id,
                config,
                e.Status(trial.status),
                reading.iteration_of(last_result(trial)),
                reading.request_of(trial.placement_group_factory),
                objective_of(last_result(trial), self._metric),
            )
        )

    def queue_updated(self, *_: Any, **__: Any) -> None:
        if not self._search_finished and self.controller.search_is_finished:
            self._search_finished = True
            self.emit(e.SearchFinished(self._now()))

    def status_set(self, _: None, trial: Any, status: str) -> None:
        if trial is self._passing_through and status in _ENDED:
            return
        # Tune's clean-up marks every trial that it stops as if it had finished.
        if not (self._is_cut_short and status == "TERMINATED"):
            self._emit_status(trial, status)

    def _emit_status(self, trial: Any, status: str) -> None:
        number = self.numbers[trial.trial_id]
        if self._emitted_status[number] != status:
            self._emitted_status[number] = status
            self.emit(e.StatusChanged(self._now(), number, e.Status(status)))

    def passing_through(self, trial: Any, *_: Any, **__: Any) -> None:
        """A pause passes through TERMINATED, and a retry through ERROR."""
        self._passing_through = trial

    def passed_through(self, *_: Any, **__: Any) -> None:
        self._passing_through = None

    def trial_failed(self, trial: Any, exception: BaseException) -> None:
        self._killer.explain(exception)
        self._emit_failure(trial, exception)
        if self.controller.raises_on_failure:
            self._emit_status(trial, "ERROR")

    def _emit_failure(self, trial: Any, exception: BaseException) -> None:
        if id(exception) != self._last_error:
            self._last_error = id(exception)
            learn_config(trial.config)  # In a long search, its secrets may have been forgotten.
            failure = reading.failure_of(exception)
            self.emit(e.TrialFailed(self._now(), self.numbers[trial.trial_id], failure))

    def stopping_trial(self, trial: Any, exception: BaseException | None = None) -> None:
        if exception is not None:
            self._emit_failure(trial, exception)
        self._leaving, self._stop_sent_at = self.controller.actor_of(trial), None

    def stopped_trial(self, _: None, trial: Any, exception: object = None) -> None:
        actor, self._leaving, self._last_error = self._leaving, None, None
        if trial is self._passing_through or trial.status not in _ENDED:
            return
        if self.controller.is_stopping(actor):
            self._stopping[actor] = trial
            sent_at = self._stop_sent_at or self._now()
            self.emit(e.CallSent(sent_at, self.numbers[trial.trial_id], e.Call.STOP))
        elif trial not in self._stopping.values():
            self._trial_ended(trial)

    def _trial_ended(self, trial: Any) -> None:
        result, number = last_result(trial), self.numbers[trial.trial_id]
        reached = reading.iteration_of(result), objective_of(result, self._metric)
        scheduler_time = self._results.trial_ended(number, result)
        self._resuming.pop(number, None)
        self.usual_results.pop(trial, None)
        self.emit(e.TrialEnded(self._now(), number, *reached, scheduler_time))
        if heavy := heaviest_in_result(result):
            self.emit(e.ResultWeighed(self._now(), clean_text(heavy[0], 100), heavy[1]))

    def _config_of(self, trial: Any) -> e.Config:
        learn_config(trial.config)
        return flatten_config(trial.config) if self.sink.settings.capture_config else {}

    def _note_config(self, trial: Any) -> None:
        number, config = self.numbers[trial.trial_id], self._config_of(trial)
        if self._emitted_config[number] != (digest := hash(repr(config))):
            self._emitted_config[number] = digest
            self.emit(e.ConfigChanged(self._now(), number, config))

    # Actors

    def actor_requested(
        self, actor: Any, cls: Any, kwargs: dict[str, Any], resource_request: Any, **_: Any
    ) -> None:
        info = kwargs["config"][TRIAL_INFO]
        self._actor_numbers[actor] = self._actors_seen
        self._actors_seen += 1
        self._unplaced.add(actor)
        self.awaiting_placement.add(self)
        request = reading.request_of(resource_request)
        self.emit(e.PlacementRequested(self._now(), self.numbers[info.trial_id], request))
        self._plugins.attach()  # Tune has just unpickled the trainable.
        if self._probing:
            install_probe(class_sent_to_workers(cls))
            self._configure_probe(info, actor)

    def actors_placed(self, started: int, *_: Any, **__: Any) -> None:
        if not started:
            return
        placed = self.controller.placed(self._unplaced)
        for actor in sorted(placed, key=self._actor_numbers.__getitem__):
            self._unplaced.remove(actor)
            self._assign(
                self.controller.trial_of(actor), actor, reused=False, group_id=placed[actor]
            )

    def actor_alive(self, tracked_actor: Any, future: Any) -> None:
        trial = self.controller.trial_of(tracked_actor)
        if trial is None:
            return
        timing = reading.timing_of(_fetch(future))
        if timing:
            self._note_inside(timing, trial, self._now())
        ready = e.ActorReady(self._now(), self.numbers[trial.trial_id])
        if timing and timing.ended_unix:
            # The only use of a worker's clock. The timeline drops a lag that can't be true.
            lag = round(time.time() - timing.ended_unix, 6)
            ready = e.ActorReady(ready.at, ready.trial, timing.seconds, lag, timing.worker)
        self.emit(ready)

    def removing_actor(self, *_: Any, **__: Any) -> None:
        """Stamped before Tune's call, since the worker may begin to stop before it returns."""
        self._stop_sent_at = self._now()

    def actor_removed(self, _: None, tracked_actor: Any) -> None:
        self._unplaced.discard(tracked_actor)
        trial_ends_with_it = tracked_actor is self._leaving and self._passing_through is None
        if self.controller.is_stopping(tracked_actor) and not trial_ends_with_it:
            self.emit(e.ActorDismissed(self._now(), self._actor_numbers[tracked_actor]))

    def actor_ended(self, tracked_actor: Any) -> None:
        actor = self._actor_numbers.pop(tracked_actor)
        trial = self._stopping.pop(tracked_actor, None)
        for future in self.controller.stop_futures(tracked_actor):
            if timing := reading.timing_of(_fetch(future)):
                self._note_profiles(timing)
            if timing and trial:
                self._note_stats(timing, actor)
                number = self.numbers[trial.trial_id]
                self.emit(e.CallDone(self._now(), number, e.Call.STOP, timing.seconds))
        if trial:
            self._trial_ended(trial)
        self.emit(e.ActorEnded(self._now(), actor))

    def _assign(self, trial: Any, actor: Any, *, reused: bool, group_id: str = "") -> None:
        self._note_config(trial)
        number = self.numbers[trial.trial_id]
        self.usual_results.pop(trial, None)
        if last_result(trial):
            self._resuming[number] = False
        self.emit(
            e.ActorAssigned(self._now(), number, self._actor_numbers[actor], reused, group_id)
        )

    def _configure_probe(self, info: Any, actor: Any) -> None:
        numbers = (self.numbers[info.trial_id], self._actor_numbers[actor])
        setattr(info, PROBE_CONFIG, self.sink.probe_config(info.trial_id, *numbers))

    # Calls into trainables

    def task_sent(self, trial: Any, method_name: str, args: Any = None, *_: Any, **__: Any) -> None:
        if call := _CALLS.get(method_name):
            self.emit(e.CallSent(self._now(), self.numbers[trial.trial_id], call))
            if call is e.Call.RESTORE and args and is_anothers(args[0], trial):
                self._resuming[self.numbers[trial.trial_id]] = True
                self.usual_results.pop(trial, None)
        elif method_name == "reset":
            actor = self.controller.actor_of(trial)
            self._assign(trial, actor, reused=True)
            if self._probing:
                self._configure_probe(args[0][TRIAL_INFO], actor)

    def results_came(self, trial: Any, result: Any) -> Any:
        # Remove the probe's replies first, so that no fault of ours leaves one for Tune to see.
        if not isinstance(result, list):
            self._step_done(result.pop(REPLY, None), result, trial, self._now(), False)
            return trial
        replies, now = [each.pop(REPLY, None) for each in result], self._now()
        for count, (reply, each) in enumerate(zip(replies, result, strict=True), 1):
            self._step_done(reply, each, trial, now, count < len(result))
        return trial

    def _step_done(self, reply: object, result: Any, trial: Any, now: float, more: bool) -> None:
        seconds = timing = None
        transfers: tuple[CheckpointTransfer, ...] = ()
        if type(reply) is float:
            seconds = reply
        elif timing := self._heard(trial, reply, now):
            seconds, transfers = timing.seconds, timing.transfers
        iteration = None if is_repeat(result) else reading.iteration_of(result)
        objective = objective_of(result, self._metric)
        number = self.numbers[trial.trial_id]
        if iteration is not None:
            try:
                self._results.read(now, number, result, objective)
                self.usual_results.pop(trial, None)
                if type(reply) is float and (usual := self._results.usual(number, result)):
                    self.usual_results[trial] = usual
                if number in self._resuming:
                    ignored = timing is not None and timing.ignored_checkpoint
                    counter = own_count(last_result(trial), result)
                    self.emit(e.Resumed(now, number, self._resuming.pop(number), ignored, counter))
            except Exception as fault:  # It must not cost the step.
                report_fault("reading a result", fault)
        self.emit(e.StepDone(now, number, seconds, iteration, objective, transfers, more))

    def save_came(self, trial: Any, checkpoint_value: Any) -> Any:
        timing = self._heard(trial, getattr(checkpoint_value, "__dict__", {}).pop(REPLY, None))
        done = e.CallDone(self._now(), self.numbers[trial.trial_id], e.Call.SAVE)
        if timing and timing.transfers:
            done = replace(done, seconds=timing.seconds, size=timing.transfers[-1].size)
        elif timing:  # A function trainable saved during its step, and only returns the path.
            done = replace(done, seconds=0.0)
        self.emit(done)
        return trial

    def restore_came(self, trial: Any, result: Any) -> None:
        done = e.CallDone(self._now(), self.numbers[trial.trial_id], e.Call.RESTORE)
        if (timing := self._heard(trial, result)) and self._is_function:
            done = replace(done, seconds=0.0)  # It only gets a path, and reads it during a step.
        elif timing:
            done = replace(done, seconds=timing.seconds, size=result[2])
        self.emit(done)

    def reset_came(self, trial: Any, success: Any) -> None:
        if success:
            timing = self._heard(trial, success)
            number = self.numbers[trial.trial_id]
            self.emit(e.ActorReady(self._now(), number, timing.seconds if timing else None))

    def _heard(self, trial: Any, reply: object, now: float | None = None) -> Timing | None:
        timing = reading.timing_of(reply)
        actor = self._actor_numbers.get(self.controller.actor_of(trial))
        if timing and actor is not None:
            self._note_stats(timing, actor)
        if timing:
            self._note_profiles(timing)
            self._note_inside(timing, trial, now or self._now())
        return timing

    def _note_inside(self, timing: Timing, trial: Any, now: float) -> None:
        if timing.inside:
            self.emit(e.CallProfiled(now, self.numbers[trial.trial_id], timing.inside))

    def _note_profiles(self, timing: Timing) -> None:
        for post in timing.posts:
            self.emit(e.Profiled(self._now(), post.sponsor.trial, post.profile))

    def _note_stats(self, timing: Timing, actor: int) -> None:
        if timing.stats:
            self.emit(e.StatsTaken(self._now(), timing.stats, actor))


def _fetch(future: Any) -> object:
    """The value of a future that Tune has just resolved and thrown away."""
    with contextlib.suppress(ray.exceptions.RayError):
        return ray.get(future, timeout=0)
    return None
