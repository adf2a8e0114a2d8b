"""The part of `otel-tune compare` that looks inside the steps."""

from collections.abc import Iterable, Iterator

from otel_tune.model.profile import Scope
from otel_tune.report.profile import difference, wording
from otel_tune.report.profile.difference import Amount, Difference, Sampled
from otel_tune.report.profile.subject import Subject
from otel_tune.timeline.phases import Phase
from otel_tune.util.text import duration, percent

MAX_ROWS = 10

Row = tuple[str, ...]


def difference_lines(a: Subject, b: Subject) -> Iterator[str]:
    """Blocks that each begin with an empty line. There is none if neither side has a profile."""
    sides = {"A": a, "B": b}
    if not all(side.steps and side.seconds[Phase.TRAINING] for side in sides.values()):
        return
    unsampled = [name for name, side in sides.items() if not side.own.total.seconds]
    if len(unsampled) == 1:
        yield from ("", f"{unsampled[0]} has no profile of its steps, so there is none to compare.")
    if not unsampled:
        for scope in dict.fromkeys([Scope.TRIAL, a.waited_for, b.waited_for]):
            if scope and a.profile(scope).places and b.profile(scope).places:
                yield from _scope(sides, scope)
        for name, side in sides.items():
            if side.is_partly_covered:
                yield f"  {name}'s samples cover {percent(side.coverage)} of its time in steps."
        if a.uses_accelerator or b.uses_accelerator:
            yield f"  {wording.ACCELERATOR}"
    # A side with neither samples nor sections may have had them switched off.
    both_were_on = all(side.tally.sections or side.tally.places for side in sides.values())
    if both_were_on and (rows := _largest(difference.by_section(a, b))):
        yield from _table("Sections, for each step", rows)


def _scope(sides: dict[str, Subject], scope: Scope) -> Iterator[str]:
    a, b = (Sampled.of(side, scope) for side in sides.values())
    rows = list(map(_row, difference.by_category(a, b)))
    have_stacks = all(side.has_stacks for side in sides.values())
    functions = _largest(difference.by_function(a, b)) if have_stacks else []
    if functions:
        rows += [("",) * 6, *functions]
    whose = f"Summed over {wording.SCOPES[scope]}, for each step"
    yield from _table("Inside a step" if scope is Scope.TRIAL else whose, rows)
    if not have_stacks:
        yield "  Functions can't be compared: a recording has only totals left."
    elif not functions:
        yield "  No function differs by more than noise."
    for name, profile in zip(sides, (a.profile, b.profile), strict=True):
        if not profile.has_enough_samples:
            yield f"  {name} has {wording.too_few(profile)} for any but a large change to show."


def _table(heading: str, rows: list[Row]) -> Iterator[str]:
    yield from ("", f"{heading} (~ is within noise):")
    yield from wording.columns([("A", "", "B", "", "change", ""), *rows], ">>>>><")


def _largest(differences: Iterable[Difference]) -> list[Row]:
    ranked = sorted(differences, key=lambda each: (not each.is_real, -abs(each.change)))
    rows = list(map(_row, ranked[:MAX_ROWS]))
    if more := len(ranked[MAX_ROWS:]):
        rows.append((*[""] * 5, f"and {more:,} more"))
    return rows


def _row(each: Difference) -> Row:
    change = f"{'+' if each.change > 0 else '-'}{duration(abs(each.change))}"
    return *_cells(each.a), *_cells(each.b), change if each.is_real else "~", each.name


def _cells(amount: Amount) -> Row:
    if not amount.share:
        return "-", ""
    # Sections nest and are summed over processes, so they have no share of the step.
    share = "" if amount.samples is None else wording.share_cell(amount.share)
    return duration(amount.per_step), share
