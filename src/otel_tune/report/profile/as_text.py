"""What `otel-tune profile` prints."""

from collections.abc import Collection, Iterator, Sequence

from otel_tune.diagnosis.finding import locate
from otel_tune.diagnosis.profile import Function, Profile
from otel_tune.model.evidence import Frame
from otel_tune.model.profile import Scope, Stage
from otel_tune.report.profile import wording
from otel_tune.report.profile.brief import top_places
from otel_tune.report.profile.subject import STAGES, STEPS, WITHOUT_STAGES, Subject
from otel_tune.report.profile.wording import columns, share_cell
from otel_tune.util.text import duration, percent, plural, printable, some

BAR = 30
MAX_PLACES = 10
MAX_FUNCTIONS = 10
MAX_SECTIONS = 15
MAX_PLACES_OF_A_SCOPE = 3


def title(subject: Subject, scope: Scope, stages: Collection[Stage]) -> str:
    """`cifar (4ebfc1623148), 4 trials: the trial's thread, in steps`."""
    timeline, trial = subject.timeline, subject.trial
    whose = f"trial {trial.id}" if trial else plural(len(timeline.trials), "trial")
    when = "" if scope in WITHOUT_STAGES else f", in {_stages_name(stages)}"
    run = f"{timeline.plan.name} ({timeline.start.run_id})"
    return printable(f"{run}, {whose}: {wording.SCOPES[scope]}{when}")


def caveats(subject: Subject, scope: Scope, stages: Collection[Stage]) -> Iterator[str]:
    """They hold for an export too."""
    profile = subject.profile(scope, stages)
    if profile.places and not profile.has_enough_samples:
        yield f"There are {wording.too_few(profile)} to rely on: {wording.precision(profile)}."
    if subject.tally.places and not subject.has_stacks:
        yield "The recording has only totals left of this, because it reached OTEL_TUNE_MAX_MB."
    if scope is Scope.TRIAL and set(stages) >= set(STEPS):
        if subject.is_partly_covered:
            yield wording.coverage_note(subject)
        if awaited := subject.waited_for:
            yield f"Steps wait for {wording.SCOPES[awaited]}: see --scope {awaited}."
    if profile.places and subject.uses_accelerator and scope is not Scope.DRIVER:
        yield wording.ACCELERATOR


def profile_text(subject: Subject, scope: Scope, stages: Collection[Stage]) -> str:
    profile = subject.profile(scope, stages)
    lines = [f"Profile of {title(subject, scope, stages)}", *_totals(profile, scope)]
    lines += (f"  {caveat}" for caveat in caveats(subject, scope, stages))
    blocks = [_categories(profile), _places(profile), _functions(profile)]
    # Sections and the other scopes can't be narrowed, so a narrowed profile leaves them out.
    if set(stages) >= set(STEPS):
        blocks.append(_stages(subject, scope))
        blocks += [_sections(subject), _other_scopes(subject)] * (scope is Scope.TRIAL)
    for block in blocks:
        if rows := list(block):
            lines += ["", *rows]
    return "\n".join(map(printable, lines))


def _stages_name(stages: Collection[Stage]) -> str:
    chosen = [stage for stage in STAGES if stage in stages]
    if len(chosen) == len(STAGES):
        return "all stages"
    if set(stages) == set(STEPS):
        return "steps"
    return some([wording.STAGES[stage] for stage in chosen], len(STAGES))


def _totals(profile: Profile, scope: Scope) -> Iterator[str]:
    if not profile.places:
        yield "  There is no sample of that."
        return
    total = profile.total
    summed = "" if scope in (Scope.TRIAL, Scope.DRIVER) else ", summed over all of them"
    margin = f"; {wording.precision(profile)}" * profile.has_enough_samples
    yield f"  {duration(total.seconds)} in {plural(total.samples, 'sample')}{summed}{margin}."
    states = {
        "running": total.running,
        "waiting for a core": total.waited_for_core,
        "blocked": total.blocked,
    }
    # Rounding in the recording leaves traces of states that never occurred.
    shares = {state: round(profile.share(seconds), 3) for state, seconds in states.items()}
    yield f"  {', '.join(f'{percent(share)} {state}' for state, share in shares.items())}."


def _categories(profile: Profile) -> Iterator[str]:
    rows = []
    for category, seconds in profile.categories().items():
        share = profile.share(seconds)
        bar = "#" * round(share * BAR)
        rows.append((wording.category_name(category), duration(seconds), share_cell(share), bar))
    yield from _table("By category", rows, "<>><")


def _places(profile: Profile) -> Iterator[str]:
    rows = [
        (
            share_cell(profile.share(spot.spent.seconds)),
            duration(spot.spent.seconds),
            wording.category_name(spot.category),
            locate(spot.frame),
        )
        for spot in profile.hotspots_by_category()[:MAX_PLACES]
    ]
    yield from _table("Top places, each with the library calls that it makes", rows, ">><<")


def _functions(profile: Profile) -> Iterator[str]:
    def cells(row: Function) -> tuple[str, ...]:
        own = row.self_seconds
        return (
            share_cell(profile.share(row.spent.seconds)),
            duration(row.spent.seconds),
            share_cell(profile.share(own)),
            duration(own) if own else "-",
            f"{'>' if row.is_users else ' '} {locate(Frame(*row[:4]))}",
        )

    rows = profile.functions()
    # A framework's wrappers each hold nearly all of the time, and would fill the table.
    users = [row for row in rows if row.is_users] or rows
    by_self = sorted(rows, key=lambda row: -row.self_seconds)[:MAX_FUNCTIONS]
    kept = {*users[:MAX_FUNCTIONS], *(row for row in by_self if row.self_seconds)}
    if shown := [cells(row) for row in rows if row in kept]:
        titles = ("total", "", "self", "", "  function")
        yield from _table("Top functions (> marks yours)", [titles, *shown], ">>>><")


def _stages(subject: Subject, scope: Scope) -> Iterator[str]:
    rows = []
    for stage, part in subject.stages(scope).items():
        what, where = wording.too_few(part), ""
        if part.has_enough_samples:
            what = wording.split(part, 2)
            where = "".join(f"{top.share} in {top.location}" for top in top_places(part, 1))
        rows.append((wording.STAGES[stage], duration(part.total.seconds), what, where))
    yield from _table("By stage", rows, "<><<")


def _sections(subject: Subject) -> Iterator[str]:
    ranked = sorted(subject.tally.sections.items(), key=lambda item: -item[1])
    rows = [(duration(seconds), name) for name, seconds in ranked[:MAX_SECTIONS]]
    yield from _table("Sections, timed exactly and summed over processes", rows, "><")
    if more := len(ranked[MAX_SECTIONS:]):
        yield f"    and {more:,} more, in `otel-tune report --json`"


def _other_scopes(subject: Subject) -> Iterator[str]:
    for scope, part in subject.other_scopes().items():
        name = wording.SCOPES[scope]
        summed = " in all" * (scope is not Scope.DRIVER)
        opening = f"  {name[0].upper()}{name[1:]} (--scope {scope}): "
        opening += f"{duration(part.total.seconds)}{summed}"
        if not part.has_enough_samples:
            yield f"{opening}, with {wording.too_few(part)}."
            continue
        yield f"{opening}, {wording.split(part, 3)}."
        limit = MAX_PLACES if scope is subject.waited_for else MAX_PLACES_OF_A_SCOPE
        yield from columns(top_places(part, limit), "><<")


def _table(heading: str, rows: Sequence[Sequence[str]], align: str) -> Iterator[str]:
    if rows:
        yield f"  {heading}:"
        yield from columns(rows, align)
