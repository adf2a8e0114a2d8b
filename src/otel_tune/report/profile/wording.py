"""The words and columns that every text about a profile shares."""

from collections.abc import Iterator, Sequence

from otel_tune.diagnosis.profile import Profile
from otel_tune.model.profile import Category, Scope, Stage
from otel_tune.report.profile.subject import Subject
from otel_tune.util.text import percent, plural, printable, some

SCOPES = {
    Scope.TRIAL: "the trial's thread",
    Scope.THREADS: "other threads",
    Scope.CHILDREN: "child processes",
    Scope.RANKS: "Ray Train's ranks",
    Scope.WORKERS: "tasks and actors",
    Scope.DRIVER: "the driver",
}
STAGES = {
    Stage.SETUP: "set-up",
    Stage.FIRST_STEP: "first step",
    Stage.EARLY: "early steps",
    Stage.LATE: "late steps",
    Stage.SAVE: "save",
    Stage.RESTORE: "restore",
    Stage.STOP: "stop",
}
ACCELERATOR = (
    "A GPU or other accelerator runs asynchronously: its time shows where Python next waits for it."
)
# Less is within the margin of all but the longest profiles.
MIN_SHARE = 0.01


def category_name(category: Category) -> str:
    return category.replace("_", " ")


def share_cell(share: float) -> str:
    return percent(share).replace("under ", "<").replace("over ", ">") if share else "-"


def split(profile: Profile, limit: int) -> str:
    """`80% compute and 11% data loading`."""
    shares = [(name, profile.share(seconds)) for name, seconds in profile.categories().items()]
    shown = [f"{percent(s)} {category_name(name)}" for name, s in shares[:limit] if s >= MIN_SHARE]
    return some(shown, limit)


def too_few(profile: Profile) -> str:
    return f"too few samples ({profile.total.samples:,})"


def precision(profile: Profile) -> str:
    points = max(1, round(100 * profile.margin))
    return f"a share may be off by {plural(points, 'point')}"


def coverage_note(subject: Subject) -> str:
    return f"The samples cover {percent(subject.coverage)} of the time in steps."


def columns(rows: Sequence[Sequence[str]], align: str) -> Iterator[str]:
    """An indented table. `align` has a `<` or a `>` for each column."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (f"{c:{side}{width}}" for c, side, width in zip(row, align, widths, strict=True))
        yield f"    {'  '.join(padded)}".rstrip()
