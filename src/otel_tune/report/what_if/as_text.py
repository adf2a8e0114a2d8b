"""The simulator's answers as plain text."""

from collections.abc import Sequence

from otel_tune.report.overview import headline
from otel_tune.report.search import number
from otel_tune.report.what_if.answers import Answer
from otel_tune.simulator.replay import Simulator
from otel_tune.util.text import duration, percent, plural, printable

# A smaller difference is no change.
_SAME = 0.005


def replay_line(simulator: Simulator) -> str:
    error = simulator.error
    off = f"{percent(abs(error))} too {'long' if error > 0 else 'short'}" if error else "exact"
    return f"With nothing changed the simulator gives {duration(simulator.replay_seconds)}: {off}."


def winner_line(answer: Answer) -> str | None:
    stopped, winner = answer.estimate.stopped, answer.winner
    if stopped is None:
        return None
    line = f"ASHA stops {plural(len(stopped), 'trial')} early."
    if winner is None:
        return line
    best = f"The best trial, {winner.trial} ({number(winner.value)}),"
    if winner.stopped_at is None:
        return f"{line} {best} survives."
    line += f" {best} is stopped at iteration {winner.stopped_at:,}"
    if winner.instead is None:
        return f"{line}."
    trial, value = winner.instead
    return f"{line}, and {'still' if trial == winner.trial else trial} wins with {number(value)}."


def answer_text(simulator: Simulator, recorded: Answer, answer: Answer) -> str:
    estimate = answer.estimate
    lines = [
        headline(simulator.timeline),
        replay_line(simulator),
        "",
        f"{answer.question.title}: about {duration(estimate.seconds)} "
        f"({against(estimate.seconds, recorded.estimate.seconds)}), with up to "
        f"{plural(estimate.concurrency, 'trial')} at once.",
    ]
    if recorded.cost:
        lines.append(f"  The cluster's {answer.resource} time: {_cost(answer, recorded)}.")
    lines += (f"  {note}" for note in (winner_line(answer), *estimate.caveats) if note)
    return "\n".join(map(printable, lines))


def suggestions_text(
    simulator: Simulator, recorded: Answer, best: Sequence[Answer], sizes: Sequence[Answer]
) -> str:
    lines = [headline(simulator.timeline), replay_line(simulator), ""]
    lines.append("The changes that pay best:" if best else "No change that it can replay pays.")
    footnotes = dict.fromkeys(recorded.estimate.caveats, "")

    def marks(answer: Answer) -> str:
        for caveat in answer.estimate.caveats:
            footnotes.setdefault(caveat, f"[{1 + sum(map(bool, footnotes.values()))}]")
        return "".join(sorted(footnotes[caveat] for caveat in answer.estimate.caveats))

    for answer in best:
        question = answer.question
        lines.append(
            f"  {_time(answer, recorded)}  {question.title}  ({question.options}) {marks(answer)}"
        )
        if winner := winner_line(answer):
            lines.append(f"{'':<19}{winner}")
    if recorded.resource and len(sizes) > 1:
        lines += [
            "",
            f"By the size of the cluster, with the {recorded.resource} time that it costs:",
        ]
        for answer in sizes:
            size = f"{answer.estimate.cluster[recorded.resource]:g} {recorded.resource}"
            cost = (
                "as recorded" if answer.question == recorded.question else _cost(answer, recorded)
            )
            lines.append(f"  {_time(answer, recorded)}  {size:>9}  {cost} {marks(answer)}")
    if footnotes:
        lines += ["", *(f"{mark} {caveat}".strip() for caveat, mark in footnotes.items())]
    return "\n".join(printable(line.rstrip()) for line in lines)


def _time(answer: Answer, recorded: Answer) -> str:
    seconds = answer.estimate.seconds
    change = seconds / recorded.estimate.seconds - 1
    return f"{duration(seconds):>8} {f'{change:+.0%}' * (abs(change) > _SAME):>6}"


def _cost(answer: Answer, recorded: Answer) -> str:
    return f"{duration(answer.cost)} ({against(answer.cost, recorded.cost)})"


def against(value: float, recorded: float) -> str:
    change = value / recorded - 1
    if abs(change) <= _SAME:
        return "no change"
    return f"{percent(-change)} less" if change < 0 else f"{change:.0%} more"
