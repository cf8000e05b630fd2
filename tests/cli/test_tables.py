from floorcast.cli.tables import print_report
from floorcast.reports.report import Report
from floorcast.reports.table import Table


def test_markup_is_printed_as_it_is_and_control_characters_are_not(capsys):
    text = "[/bold] :smile: \x1b[2J"
    table = Table(text, [text, "Rows"], [[text, "12"]], note=text)
    print_report(Report("", text, [table], [text]))
    printed = capsys.readouterr().out
    assert printed.count("[/bold] :smile:  [2J") == 6
    assert "\x1b" not in printed
