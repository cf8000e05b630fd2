import re
import tomllib

import pytest

from floorcast.settings import Settings
from floorcast.settings.section import Section
from tests.docs.manual import PAGES, ROOT, blocks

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


def keys_of(section):
    """Its keys, and those of the tables nested in it."""
    schema = section.model_json_schema()
    tables = (schema, *schema.get("$defs", {}).values())
    return {key for table in tables for key in table.get("properties", ())}


def keys_in_tables(page):
    """Those that have a row in a table of keys."""
    tables = re.findall(r"^\| Key.*\n(?:\|.*\n)+", page.read_text(), re.M)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()[2:]]
    return set(re.findall(r"`\[?(?:\w+\.)*(\w+)\]?`", " ".join(cells)))


@pytest.mark.parametrize("name", Settings.model_fields)
def test_every_setting_is_documented(name):
    index, section = ROOT / "docs/settings.md", getattr(Settings(), name)
    if not isinstance(section, Section):
        assert name in keys_in_tables(index)
        return
    (row,) = re.findall(rf"^\|.*`\[{name}\]`.*", index.read_text(), re.M)
    pages = [index.with_name(page) for page in re.findall(r"\(([\w-]+\.md)", row)]
    assert keys_of(section) - set().union(*map(keys_in_tables, pages)) == set()
