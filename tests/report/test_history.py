import pytest

from otel_tune.model import events as e
from otel_tune.model.evidence import CheckpointTransfer
from otel_tune.report.history import RunHistory
from otel_tune.report.lane import PHASES
from otel_tune.report.page_data import page_data
from otel_tune.util.settings import read_settings
from tests.support.stories import sweep
from tests.support.story import Story


def history_of(story, until=None, **options):
    story.play(until, observe=lambda timeline: [RunHistory(timeline, **options)])
    return story.feed.views[0]


@pytest.mark.parametrize("max_blocks", [0, 200, 100_000])
def test_thinning_keeps_every_second_and_every_step(max_blocks):
    history = history_of(sweep(20, 50), max_blocks=max_blocks)
    for number, trial in history.timeline.trials.items():
        blocks = list(history.lanes[number])
        by_phase = [sum(column) for column in zip(*(b.seconds for b in blocks), strict=True)]
        assert by_phase == pytest.approx([trial.closed_seconds[phase] for phase in PHASES])
        assert sum(block.steps for block in blocks) == 50
        assert [b.end for b in blocks[:-1]] == [b.start for b in blocks[1:]]
    assert sum(map(len, history.lanes.values())) <= max_blocks + 20
    assert bool(history.grain) == (max_blocks < 100_000)


def test_one_long_step_stands_out_after_thinning():
    story = Story()
    story.trial().begin().steps(300, 0.01).steps(1, 60.0).steps(300, 0.01).end()
    blocks = history_of(story, max_blocks=50).lanes[0]
    assert [b.steps for b in blocks if b.end - b.start == pytest.approx(60)] == [1]


def test_a_checkpoint_inside_a_step_is_a_block_of_its_own():
    story = Story()
    story.trial().begin().steps(1, 5.0, transfers=(CheckpointTransfer(True, 1.0, 2.0, 100),)).end()
    blocks = list(history_of(story).lanes[0])[-3:]
    phases = [PHASES[b.seconds.index(max(b.seconds))] for b in blocks]
    assert phases == ["training", "saving", "training"]
    assert [block.steps for block in blocks] == [0, 0, 1]


def test_each_stay_on_an_actor_is_an_attempt():
    story = Story()
    trial = story.trial().begin().steps(1, 1.8).pause()
    trial.begin(10).steps(1, 1.8).fail(retry=True).begin(20).send()
    history = history_of(story, until=30)
    attempts = history.attempts(history.timeline.trials[0])
    assert [(a.start, a.end, a.outcome) for a in attempts] == [
        (0, 2, e.Status.PAUSED),
        (10, 12, e.Status.PENDING),
        (20, 30, e.Status.RUNNING),
    ]


def test_of_many_attempts_the_first_and_the_latest_are_kept(monkeypatch):
    monkeypatch.setattr("otel_tune.report.history.MAX_ATTEMPTS", 10)
    story = Story(beat=100)
    trial = story.trial()
    for number in range(100):
        trial.begin(number * 10).steps(1, 1.8).pause()
    history = history_of(story)
    starts = [attempt.start for attempt in history.attempts(history.timeline.trials[0])]
    assert (starts[0], starts[-2:], len(starts) <= 12) == (0, [980, 990], True)
    assert "earlier attempts are left out" in "".join(
        page_data(history, [], read_settings({}, print))
    )
