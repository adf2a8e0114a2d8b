import re
from pathlib import Path

from docs.generate import pages
from otel_tune.model.events import Kind

ROOT = Path(__file__).parents[1]


def test_the_reference_pages_match_the_code():
    stale = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert stale == [], "run: python -m docs.generate"


def test_every_kind_of_finding_has_a_section():
    headings = re.findall(r"^### `(\w+)`", (ROOT / "docs/findings.md").read_text("utf-8"), re.M)
    assert sorted(headings) == sorted(Kind)


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not anchor:
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
    return anchor in (re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings)


def test_links_between_pages_lead_somewhere():
    links = [
        (page, link)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
        for link in re.findall(r"\]\((?!https?:)([^)]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []
