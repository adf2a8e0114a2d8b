"""The profile of the run and of each trial. Every total is exact, and stacks are bounded."""

from collections import Counter
from collections.abc import Container

from otel_tune.model import events as e
from otel_tune.model.profile import PackedProfile, Purpose, Scope, Spent, Stage
from otel_tune.model.tally import NOTHING, Tally

MAX_RUN_PLACES = 4000
MAX_TRIAL_PLACES = 600
# Besides those that are running, the trials that were profiled last keep their stacks.
MAX_TRIALS_WITH_STACKS = 100
MAX_HEAVY_KEYS = 16


class Profiles:
    def __init__(self, pinned: Container[str]) -> None:
        """The trials whose ids are in `pinned` keep their stacks too."""
        self.run = Tally(MAX_RUN_PLACES)
        """All trials, and the driver."""
        self.totals: dict[tuple[Scope, Stage, Purpose], Spent] = {}
        """Of `run`, for rules that look every second."""
        self.by_trial: dict[int, Tally] = {}
        self.with_stacks: dict[int, None] = {}
        """Trial numbers, the one profiled last at the end."""
        self.heavy_results: Counter[str] = Counter()
        """By key, the bytes of the ended trials' last results, which Tune keeps."""
        self.heavy_trials = 0
        self._pinned = pinned

    def add_to_run(self, profile: PackedProfile) -> None:
        self.run.absorb(profile)
        for stack in profile.stacks:
            key = (stack.scope, stack.stage, stack.purpose)
            self.totals[key] = self.totals.get(key, NOTHING).plus(stack.spent)

    def add_to_trial(
        self, number: int, trial_id: str, profile: PackedProfile, running: Container[int]
    ) -> None:
        self.by_trial.setdefault(number, Tally(MAX_TRIAL_PLACES)).absorb(profile)
        if trial_id in self._pinned:
            return
        self.with_stacks.pop(number, None)
        self.with_stacks[number] = None
        if len(self.with_stacks) > MAX_TRIALS_WITH_STACKS:
            resting = [each for each in self.with_stacks if each not in running]
            for each in resting[:-MAX_TRIALS_WITH_STACKS]:
                self.by_trial[each].forget_stacks()
                del self.with_stacks[each]

    def result_weighed(self, event: e.ResultWeighed) -> None:
        self.heavy_trials += 1
        self.heavy_results[event.key] += event.size
        if len(self.heavy_results) > MAX_HEAVY_KEYS:
            del self.heavy_results[self.heavy_results.most_common()[-1][0]]
