import re
import tomllib

import pytest

from floorcast.settings import Settings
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


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert {page.name for page in ROOT.glob("docs/*.md")} <= linked


def test_the_architecture_names_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text()
    names = set(re.findall(r"[\w/]+\.(?:py|pyx|pxd)\b", page))
    package = ROOT / "src/floorcast"
    files = [path for folder in package.iterdir() for path in (folder, *folder.rglob("*"))]
    assert names and not {name for name in names if not any(path.match(name) for path in files)}
