import pytest

from floorcast.errors import FloorcastError
from floorcast.settings import load_settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[policy]\nrsik = 0.2", "policy.rsik: unknown key"),
        ("[policy]\nrisk = 1.5", "policy.risk: Input should be less than 1"),
        ("[policy]\nmin_floor = nan", "policy.min_floor"),
        ("[policy]\nmin_floor = 2\nmax_floor = 1", "min_floor is above max_floor"),
        ("[[policy.rules]]\nmax_floor = 1", "policy.rules.0: a rule needs"),
        ("[experiment]\ncontrol = 0.99", "add up to more than 1"),
        ("[[experiment.arms]]\nname = 'control'\nshare = 0.1\nrisk = 0.1", "names of their own"),
        ("[rates]\nEUR = 0", "rates.EUR"),
        ("risk = = 1", "line 1"),
    ],
)
def test_names_the_key_at_fault(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(FloorcastError, match=f"bad.toml: .*{message}"):
        load_settings(tmp_path / "bad.toml")


def test_reads_a_file_as_an_editor_saves_it(tmp_path):
    text = "\ufeffcurrency = 'eur'\r\n[rates]\r\nusd = 0.9\r\n"
    text += "[[policy.rules]]\r\nplacement_id = 12\r\n"
    (tmp_path / "good.toml").write_bytes(text.encode())
    settings = load_settings(tmp_path / "good.toml")
    assert settings.all_rates() == {"EUR": 1, "USD": 0.9}
    assert settings.policy.rules[0].placement_id == "12"
