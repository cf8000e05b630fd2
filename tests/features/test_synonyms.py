import pytest

from floorcast.features._hasher import hash_value
from floorcast.features.synonyms import synonyms


@pytest.mark.parametrize(
    ("column", "names"),
    [
        ("country", ["United States", "US", "USA"]),
        ("country", ["United Kingdom", "UK", "GBR", "gb"]),
        ("country", ["Türkiye", "Turkiye", "Turkey", "TUR"]),
        ("country", ["South Korea", "KOR"]),
        ("device", ["Smartphone", "mobile", "phone"]),
        ("os", ["Macintosh", "Mac OS X", "macOS"]),
        ("browser", ["Google Chrome", "Chrome Mobile", "chrome"]),
    ],
)
def test_names_of_one_value_hash_alike(column, names):
    assert len({hash_value(column, name) for name in names}) == 1
    assert len({hash_value("section", name) for name in names}) == len(names)


def test_no_name_is_a_number_or_needs_a_second_look_up():
    for names in synonyms().values():
        assert not any(name.isdigit() for name in names)
        assert all(names.get(name, name) == name for name in names.values())
