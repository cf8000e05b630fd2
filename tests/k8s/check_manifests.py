"""Applies every overlay to a real kube-apiserver, on loopback. Run by `make test-k8s`."""

import json
import secrets
import subprocess
import tomllib
from contextlib import ExitStack
from urllib.request import urlopen

import pytest
import trustme
import yaml

from tests.gateway import eventually
from tests.k8s.pods import OVERLAYS, ROOT, free_ports, rendered, templates
from tests.k8s.test_files import QUERIES


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("cluster"), secrets.token_hex()
    port, *etcd_ports = free_ports(3)
    clients, peers = (f"http://127.0.0.1:{each}" for each in etcd_ports)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        folder / "own.pem"
    )
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (folder / "kubeconfig").touch()
    etcd = f"""etcd --data-dir=etcd --unsafe-no-fsync --listen-client-urls={clients}
        --advertise-client-urls={clients} --listen-peer-urls={peers}
        --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"""
    api = f"""kube-apiserver --etcd-servers={clients} --bind-address=127.0.0.1 --secure-port={port}
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=certs
        --tls-cert-file=own.pem --tls-private-key-file=own.pem --token-auth-file=tokens.csv
        --authorization-mode=RBAC --service-cluster-ip-range=10.0.0.0/24
        --service-account-issuer=https://127.0.0.1 --service-account-key-file=own.pem
        --service-account-signing-key-file=own.pem"""
    client = f"""kubectl --kubeconfig=kubeconfig --cache-dir=cache --server=https://127.0.0.1:{port}
        --certificate-authority=ca.pem --token={token} --warnings-as-errors"""

    def run(*arguments, send=None):
        command = [*client.split(), *arguments]
        text = json.dumps(send)
        return subprocess.run(command, cwd=folder, input=text, capture_output=True, text=True)

    with ExitStack() as stack, (folder / "servers.log").open("w") as log:
        for command in (etcd, api):
            server = stack.enter_context(subprocess.Popen(command.split(), cwd=folder, stderr=log))
            stack.callback(server.kill)
        eventually(lambda: run("get", "--raw=/readyz").returncode == 0)
        yield run


def create_pod(kubectl, template):
    metadata = template["metadata"] | {"name": "trial", "namespace": "floorcast"}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
    return kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", send=pod)


@pytest.mark.parametrize("overlay", sorted(OVERLAYS))
def test_one_apply_deploys_it_and_its_pods_are_admitted(kubectl, overlay):
    done = kubectl("apply", "--validate=strict", "-k", OVERLAYS[overlay])
    assert done.returncode == 0, done.stderr
    # Pod security is enforced on pods, which no controller is here to create.
    for template in templates(overlay).values():
        done = create_pod(kubectl, template)
        assert done.returncode == 0, done.stderr


def test_the_server_does_refuse_a_root_pod_and_an_unknown_field(kubectl):
    kubectl("apply", "-k", OVERLAYS["base"])
    template = templates("base")["floorcast"]
    for change, refusal in (("securityContext", "violates PodSecurity"), ("typo", "unknown field")):
        changed = template | {"spec": template["spec"] | {change: {}}}
        assert refusal in create_pod(kubectl, changed).stderr


@pytest.mark.parametrize("overlay", sorted(OVERLAYS))
def test_the_parts_fit_together(overlay):
    objects, pods = rendered(overlay), templates(overlay)
    for (kind, name), each in objects.items():
        if kind in ("Service", "PodDisruptionBudget", "NetworkPolicy"):
            selector = each["spec"].get("selector") or each["spec"]["podSelector"]
            wanted = selector.get("matchLabels", selector).items()
            chosen = [pod for pod in pods if wanted <= pods[pod]["metadata"]["labels"].items()]
            assert chosen if kind == "NetworkPolicy" else chosen == [name]
    assert objects["Service", "floorcast"]["spec"]["clusterIP"] == "None"
    settings = objects["ConfigMap", "floorcast-settings"]["data"]["floorcast.toml"]
    serve = tomllib.loads(settings)["serve"]
    drain = serve["drain_delay_seconds"] + serve["drain_timeout_seconds"]
    assert drain + 5 <= pods["floorcast"]["spec"]["terminationGracePeriodSeconds"]


def test_prometheus_accepts_the_alerts_and_the_dashboards_queries(tmp_path):
    rules = [
        {"record": f"query{number}", "expr": query.replace("$__rate_interval", "5m")}
        for number, query in enumerate(QUERIES)
    ]
    (tmp_path / "all.yaml").write_text(yaml.dump({"groups": [{"name": "all", "rules": rules}]}))
    files = [str(ROOT / "k8s/monitoring/alerts.yaml"), "all.yaml"]
    (tmp_path / "prometheus.yml").write_text(yaml.dump({"rule_files": files}))
    command = ["prometheus", "--web.listen-address=127.0.0.1:0"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        # It exits if a rule does not parse.
        ready = any("Server is ready" in line for line in server.stderr)
        server.kill()
    assert ready


@pytest.mark.parametrize(("hours", "state"), [(2, "inactive"), (4, "pending")])
def test_an_alert_is_raised_once_the_brake_has_not_run_for_three_hours(tmp_path, hours, state):
    groups = yaml.safe_load((ROOT / "k8s/monitoring/alerts.yaml").read_text())["groups"]
    alerts = {rule["alert"]: rule for group in groups for rule in group["rules"]}
    age = {"record": "floorcast_brake_age_seconds", "expr": f"vector({3600 * hours})"}
    group = {"name": "all", "interval": "1s", "rules": [age, alerts["FloorcastBrakeNotRunning"]]}
    (tmp_path / "all.yaml").write_text(yaml.dump({"groups": [group]}))
    (tmp_path / "prometheus.yml").write_text(yaml.dump({"rule_files": ["all.yaml"]}))
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def alert():
        with urlopen(f"http://{address}/api/v1/rules") as response:
            return json.load(response)["data"]["groups"][0]["rules"][1]

    command = ["prometheus", f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("Server is ready" in line for line in server.stderr)
            eventually(lambda: alert()["health"] == "ok")
            assert alert()["state"] == state
        finally:
            server.kill()
