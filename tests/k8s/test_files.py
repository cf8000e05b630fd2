"""What can be checked of the deployment's files without Kubernetes."""

import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml

from floorcast.settings import load_settings
from tests.gateway import METRIC_LABELS

ROOT = Path(__file__).parents[2]
K8S = ROOT / "k8s"
ALERTS = yaml.safe_load((K8S / "monitoring/alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((K8S / "monitoring/dashboard.json").read_text())["panels"]
QUERIES = [each["expr"] for each in ALERTS + [t for panel in PANELS for t in panel["targets"]]]


@pytest.mark.parametrize("query", QUERIES)
def test_alerts_and_panels_name_only_metrics_and_labels_that_exist(query):
    # Whatever is not a function, a label, a range or a keyword is a metric.
    bare = re.sub(r"by \(.*?\)|\{.*?\}|\[.*?\]", "", query)
    metrics = set(re.findall(r"\b[a-z_]\w*\b(?! *\()", bare)) - {"or"}
    assert metrics and metrics <= METRIC_LABELS.keys()
    grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
    matched = re.findall(r'(\w+)!?="', query)
    assert {*grouped, *matched} <= {label for metric in metrics for label in METRIC_LABELS[metric]}


def test_the_gpu_autoscaler_reads_a_metric_that_exists():
    scaling, adapter = (
        yaml.safe_load((K8S / "overlays/gpu" / name).read_text())
        for name in ("scaling.yaml", "prometheus-adapter.yaml")
    )
    (rule,) = adapter["rules"]["custom"]
    assert scaling["spec"]["metrics"][0]["pods"]["metric"]["name"] == rule["name"]["as"]
    assert rule["seriesQuery"].partition("{")[0] in METRIC_LABELS


def test_the_tls_settings_are_the_bases_with_tls():
    base, tls = (
        load_settings(K8S / folder / "floorcast.toml").model_dump()
        for folder in ("base", "overlays/tls")
    )
    assert tls["serve"].pop("tls") and not base["serve"].pop("tls") and tls == base


def test_the_slim_image_has_every_dependency_but_tensorflow():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [each for each in project["project"]["dependencies"] if "tensorflow" not in each]
    assert project["dependency-groups"]["slim"] == wanted


def test_an_update_is_slower_than_a_callers_name_lookups():
    deployment, _ = yaml.safe_load_all((K8S / "base/gateway.yaml").read_text())
    assert deployment["spec"]["minReadySeconds"] > 30
    assert deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
