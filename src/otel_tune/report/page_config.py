"""The HTML report's data on configs. Values are text, since JavaScript would round long ones."""

from collections import Counter
from collections.abc import Collection

from otel_tune.model.events import Config
from otel_tune.timeline.trial import Trial

# Configs of 90 random values in each of 10,000 trials would be most of the file.
MAX_VALUES = 300_000
# Each is a column of the table.
MAX_VARYING_KEYS = 100


class PageConfigs:
    def __init__(self, trials: Collection[Trial]) -> None:
        shared = _shared(trials)
        self.shared = [(key, str(value)) for key, value in shared.items()]
        varying = Counter(key for trial in trials for key in trial.config if key not in shared)
        most = max(1, min(MAX_VARYING_KEYS, MAX_VALUES // max(1, len(trials))))
        # A key is kept for all trials or for none, so that a filter on it is never wrong.
        kept = dict(varying.most_common(most))
        self.keys = [key for key in varying if key in kept]
        self.varying_count = len(varying)

    def values(self, trial: Trial) -> list[str | None]:
        config = trial.config
        return [str(config[key]) if key in config else None for key in self.keys]


def _shared(trials: Collection[Trial]) -> Config:
    """The values that are the same in every trial. Their types count, because 1 == True."""
    configs = (trial.config for trial in trials)
    shared = next(configs, {})
    for config in configs:
        shared = {
            key: value
            for key, value in shared.items()
            if (other := config.get(key, ...)) == value and type(other) is type(value)
        }
    return shared
