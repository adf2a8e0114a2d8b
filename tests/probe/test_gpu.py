"""Which cards a trial may use. No GPU is involved."""

from types import SimpleNamespace

import pytest

from otel_tune.probe.gpu import Card, GpuMeter, visible_cards

ALIKE = [Card("GPU-8932f937", "H100"), Card("GPU-89aa0001", "H100"), Card("GPU-c0ffee00", "H100")]
MIXED = [*ALIKE[:2], Card("GPU-c0ffee00", "T4")]
ANY = ((0, 1, 2), False)


@pytest.mark.parametrize(
    ("setting", "order", "cards", "expected"),
    [
        ("2,0", "", ALIKE, ((2, 0), True)),
        ("2", "", MIXED, ANY),
        ("2", "PCI_BUS_ID", MIXED, ((2,), True)),
        ("0,2,-1,1", "", ALIKE, ((0, 2), True)),
        ("1,7,0", "", ALIKE, ((1,), True)),
        ("-1", "", ALIKE, ((), True)),
        ("NoDevFiles", "", ALIKE, ((), True)),
        ("\N{SUPERSCRIPT TWO}", "", ALIKE, ((), True)),
        ("GPU-c0ffee00, GPU-893", "", MIXED, ((2, 0), True)),
        ("GPU-89", "", ALIKE, ((), True)),
        ("MIG-GPU-8932f937/1/0", "", ALIKE, ANY),
        ("MIG-c6d4f1ef", "", ALIKE, ANY),
    ],
)
def test_the_setting_is_read_as_cuda_reads_it(setting, order, cards, expected):
    assert visible_cards(setting, order, cards) == expected


def test_an_error_of_any_kind_costs_only_the_answer_that_raised_it(monkeypatch):
    meter = GpuMeter()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    samples = {1: [SimpleNamespace(pid=7, smUtil=40)]}
    meter._cards = ALIKE
    meter._nvml = SimpleNamespace(
        nvmlDeviceGetHandleByIndex=int,
        nvmlDeviceGetProcessUtilization=lambda device, since: samples[device],
    )
    assert (meter.is_busy({7}, 1.0), meter.is_busy({8}, 1.0)) == (True, False)
