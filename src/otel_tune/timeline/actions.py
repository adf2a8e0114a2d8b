"""What otel-tune has done to trials."""

from collections import Counter, deque

from otel_tune.model.events import Acted, Action
from otel_tune.model.summary import KillStreak

MAX_ACTIONS = 50


class Actions:
    def __init__(self) -> None:
        self.latest: deque[Acted] = deque(maxlen=MAX_ACTIONS)
        self.counts: Counter[Action] = Counter()
        self.streak: KillStreak | None = None

    def acted(self, event: Acted, attempt_began: float) -> None:
        self.latest.append(event)
        self.counts[event.action] += 1
        streak = self.streak
        if event.action is Action.KILL:
            if streak is None or event.earlier_kills_helped:
                self.streak = KillStreak(event.at)
            elif attempt_began > streak.began:
                self.streak = streak._replace(fruitless=streak.fruitless + 1)
        elif event.trial is None and streak:
            self.streak = streak._replace(is_given_up=True)
