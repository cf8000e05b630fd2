import pytest
from pydantic import Field

from floorcast.settings.section import Section
from tests.docs import settings_page


class Described(Section):
    share: float = Field(default=0.5, gt=0, le=1)
    """A meaning
    on two lines."""
    bare: int = 1


class WithAnotherDefault(Described):
    share: float = Field(default=0.25, gt=0, le=1)


def test_the_page_is_up_to_date():
    assert settings_page.PAGE.read_text() == settings_page.generate(), "run `make settings-page`"


def test_a_setting_with_no_meaning_stops_the_page():
    with pytest.raises(LookupError, match=r"Described\.bare"):
        list(settings_page.rows_of(Described))


def test_a_subclass_keeps_the_meaning_and_changes_the_default():
    row = settings_page.row_of(WithAnotherDefault, "share")
    assert row == ["`share`", "number > 0 and ≤ 1", "`0.25`", "A meaning on two lines."]
