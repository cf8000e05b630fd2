from html.parser import HTMLParser

from floorcast.reports.page import write_page
from floorcast.reports.report import Chart, Fold, KeyFigure, Listing, Report
from floorcast.reports.table import Table, cell

AWKWARD = "</svg><b>$1_$ & 東京</b>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, text):
        self.texts.append(text)


def test_text_stays_text_in_a_page_that_needs_no_other_file(tmp_path):
    table = Table("Arms", ["Arm", "Uplift"], [[AWKWARD, cell(0.031, "+.1%")], ["b", cell(None)]])
    chart = Chart("Curve", lambda axes: axes.plot([1, 2], label=AWKWARD))
    write_page(tmp_path / "r.html", Report("Title", AWKWARD, [table, chart], [AWKWARD]))

    page = Page(tmp_path / "r.html")
    assert page.texts.count(AWKWARD) == 5  # The chart is there for two widths of screen.
    assert "b" not in page.tags
    assert {"+3.1%", "n/a"} <= set(page.texts)
    assert page.texts.index(AWKWARD) < page.texts.index("Arms") < page.texts.index("Curve")
    assert all(link.startswith("#") for link in page.links)


def test_a_fold_is_closed_and_text_stays_text_in_it_and_in_the_other_parts(tmp_path):
    fold = Fold("Scores", [Table("Inside", ["Name"], [[AWKWARD]])])
    parts = [Listing("File", AWKWARD), fold, Fold("Empty", [])]
    report = Report("Title", "Verdict", parts, key_figures=[KeyFigure("Gain", AWKWARD)])
    write_page(tmp_path / "r.html", report)

    page, text = Page(tmp_path / "r.html"), (tmp_path / "r.html").read_text()
    assert page.texts.count(AWKWARD) == 3 and "Empty" not in page.texts
    assert text.index('<details class="fold">') < text.index("Inside") < text.index("</details>")
    assert [table.title for table in report.tables] == ["Inside"]
