import re
import tomllib

import pytest

from floorcast.settings import Settings
from tests.docs.manual import PAGES, blocks

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_settings_examples_are_valid(page):
    for example in blocks(page, "toml"):
        Settings.model_validate(tomllib.loads(example))


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles}, (
                link
            )


def test_every_setting_is_documented():
    schema = Settings.model_json_schema()
    keys = {
        key for each in (schema, *schema["$defs"].values()) for key in each.get("properties", ())
    }
    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in PAGES)))
    assert keys - words == set()
