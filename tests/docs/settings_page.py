"""Writes docs/settings.md from the settings classes. `make settings-page` runs this file.

A setting's meaning is the docstring under its field. It is read from the source here, and not by
pydantic's `use_attribute_docstrings`, which would parse the source whenever a command starts.
"""

import ast
import inspect
import json
from collections import defaultdict
from itertools import pairwise
from typing import get_args

from floorcast.settings import Settings
from floorcast.settings.policy import GuardrailSettings, Rule
from floorcast.settings.section import Section
from floorcast.settings.serve import FIXED_AT_START
from floorcast.training.catalogue import NETWORKS
from floorcast.training.models.network import Hyperparameters
from tests.docs.manual import ROOT

PAGE = ROOT / "docs/settings.md"
INTRODUCTION = """\
# Settings

<!-- `make settings-page` writes this page. Edit the docstrings of the settings classes instead. -->

Every command takes `--config FILE.toml`. One file serves them all, and an unknown key is an error.
Prices are CPM, and shares and risks are fractions of 1. A key with no default is not set. The
[glossary](concepts.md#glossary) explains the terms.

```toml
currency = "EUR"

[rates]
USD = 0.92

[policy]
max_floor = 20
```

These keys come before any section:"""
HYPERPARAMETERS = """\
## Hyperparameters

These go under `[train.models.NAME]`, or follow the name for one run, as in
`--model 'landscape:prices=64,patience=3'`. [Models](models.md) explains the default one,
`landscape`, and [other models](other-models.md) the rest. The defaults suit 30,000 rows and up.
Every model has these keys:"""
EXPLAINED_IN = {
    "logs": "[logs](logs.md)",
    "train": "[models](models.md) and [large logs](retraining.md#large-logs)",
    "policy": "[guardrails](policy.md#guardrails)",
    "experiment": "[the experiment](policy.md#the-experiment)",
    "adaptation": "[following the market](policy.md#following-the-market)",
    "serve": "[running the gateway](gateway.md)",
    "client": "[the Python client](api.md#the-python-client)",
    "uplift": "[uplift](uplift.md)",
    "retrain": "[retraining](retraining.md)",
    "gam": "[Ad Manager](ad-manager.md)",
    "openrtb": "[OpenRTB](openrtb.md)",
    "prebid": "[Prebid](prebid.md)",
}
TYPE_NAMES = {"object": "table", "string": "text"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
# Past this many, the setting's meaning says what the choices are.
MOST_CHOICES = 6


def meaning(section, key):
    """The docstring under the field, in this class or the nearest one that it inherits from."""
    for owner in section.__mro__[: section.__mro__.index(Section)]:
        (definition,) = ast.parse(inspect.getsource(owner)).body
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))) if (
                    name == key
                ):
                    return " ".join(text.split())
    raise LookupError(f"{section.__name__}.{key} needs a docstring under it")


def as_toml(value):
    return f"`{json.dumps(value)}`"


def accepted(schema):
    """The type and the limits that a JSON schema gives, in words."""
    if "anyOf" in schema:
        return " or ".join(accepted(each) for each in schema["anyOf"] if each != {"type": "null"})
    if 0 < len(schema.get("enum", ())) <= MOST_CHOICES:
        return ", ".join(map(as_toml, schema["enum"]))
    if "items" in schema:
        length = f" of up to {schema['maxItems']:,}" if "maxItems" in schema else ""
        return f"{'non-empty ' * ('minItems' in schema)}list{length}: {accepted(schema['items'])}"
    kind = schema.get("format") or schema.get("type", "object")
    return f"{TYPE_NAMES.get(kind, kind)} {bounds_of(schema)}".strip()


def bounds_of(schema):
    stated = {sign: f"{schema[name]:,.10g}" for name, sign in BOUNDS.items() if name in schema}
    if ">" in stated:
        stated.pop("≥", None)
    if stated.keys() == {"≥", "≤"}:
        return f"from {stated['≥']} to {stated['≤']}"
    return " and ".join(f"{sign} {bound}" for sign, bound in stated.items())


def type_of(section, key):
    return accepted(section.model_json_schema()["properties"][key])


def default_of(section, key):
    field = section.model_fields[key]
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    return "" if default in (None, (), {}) else as_toml(default)


def section_in(field):
    """The class of the table, or of the list of tables, that a field holds."""
    for each in (field.annotation, *get_args(field.annotation)):
        if inspect.isclass(each) and issubclass(each, Section):
            return each
    return None


def row_of(section, key, prefix=""):
    return [
        f"`{prefix}{key}`",
        type_of(section, key),
        default_of(section, key),
        meaning(section, key),
    ]


def rows_of(section, prefix=""):
    """A row for each of its keys, and of the tables nested in it."""
    for key, field in section.model_fields.items():
        if section is Rule and key in GuardrailSettings.model_fields:
            continue
        yield row_of(section, key, prefix)
        if nested := section_in(field):
            yield from rows_of(nested, f"{prefix}{key}.")


def table(rows, columns=("Key", "Type", "Default", "Meaning")):
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))


def section_text(name, section):
    text = f"## `[{name}]`\n\n{inspect.getdoc(section)} See {EXPLAINED_IN[name]}."
    if name == "serve":
        fixed = ", ".join(f"`{key}`" for key in FIXED_AT_START)
        text += f"\n\nThese need a restart, and the others apply at once: {fixed}."
    return f"{text}\n\n{table(rows_of(section))}"


def options_by_model():
    """A name that both auctions have is told apart by its auction."""
    names = [name for networks in NETWORKS.values() for name in networks]
    return {
        f"`{name}`" + (f" in {auction.value} price" if names.count(name) > 1 else ""): each.Options
        for auction, networks in NETWORKS.items()
        for name, each in networks.items()
    }


def hyperparameter_rows():
    """Those that all models have, and then the others with the models that have them."""
    models_by_key = defaultdict(dict)
    for model, options in options_by_model().items():
        for key in options.model_fields:
            models_by_key[key][model] = options
    shared, own = [], []
    for key, models in models_by_key.items():
        is_shared = key in Hyperparameters.model_fields
        name, kind, usual, text = row_of(next(iter(models.values())), key)
        others = defaultdict(list)
        for model, options in models.items():
            if default_of(options, key) != usual:
                others[default_of(options, key)].append(model)
        exceptions = [f"{default} for {', '.join(names)}" for default, names in others.items()]
        defaults = "; ".join(filter(None, [usual, *exceptions]))
        if is_shared:
            shared.append([name, kind, defaults, text])
        else:
            own.append([name, ", ".join(models), kind, defaults, text])
    return shared, own


def generate():
    sections = {name: section_in(field) for name, field in Settings.model_fields.items()}
    shared, own = hyperparameter_rows()
    parts = [
        INTRODUCTION,
        table(row_of(Settings, name) for name, section in sections.items() if not section),
        *(section_text(name, section) for name, section in sections.items() if section),
        HYPERPARAMETERS,
        table(shared),
        "Only some models have these:",
        table(own, ("Key", "Models", "Type", "Default", "Meaning")),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(generate())
