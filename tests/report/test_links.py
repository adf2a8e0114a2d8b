import pytest

from otel_tune.report.links import trace_links
from otel_tune.util.settings import read_settings


@pytest.mark.parametrize("address", ["javascript:x", "jaeger:16686", "http://me:pw@jaeger.test"])
def test_only_a_plain_web_address_becomes_a_link(address):
    complaints = []
    settings = read_settings({"OTEL_TUNE_JAEGER_URL": address}, complaints.append)
    assert trace_links(settings, 0, 1) == {}
    assert "is not an address" in complaints[0]
