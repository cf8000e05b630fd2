"""Renders the manifests, and runs their containers as local processes.

Each volume becomes a folder and each image its environment from `make environment-*`. Only the
mount paths, the ports and the hosts are rewritten.
"""

import os
import re
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
OVERLAYS = {
    path.parent.name: path.parent for path in ROOT.glob("k8s/overlays/*/kustomization.yaml")
}
OVERLAYS["base"] = ROOT / "k8s/base"


@cache
def rendered(overlay):
    text = subprocess.check_output(["kubectl", "kustomize", OVERLAYS[overlay]])
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text)}


def templates(overlay):
    """The pod template of each workload, by name."""
    return {
        name: each["spec"].get("jobTemplate", each)["spec"]["template"]
        for (kind, name), each in rendered(overlay).items()
        if kind in ("Deployment", "Job", "CronJob")
    }


def environment(image):
    """The folder of programs of one of floorcast's images. Another image gets a stand-in."""
    ours = re.fullmatch(r"floorcast-(slim|full):.*", image)
    return ROOT / (f"build/environments/{ours[1]}/bin" if ours else "tests/k8s/stand_ins")


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


class Pod:
    """`folder` is the pod's own. `volumes` gives the folder of each claim and secret."""

    def __init__(self, overlay, name, folder, volumes, index=0):
        self.spec, self._folder, self._index = templates(overlay)[name]["spec"], folder, index
        self._name, containers = name, self.spec.get("initContainers", []) + self.spec["containers"]
        self.containers = {each["name"]: each for each in containers}
        declared = [port for each in self.containers.values() for port in each.get("ports", [])]
        self.ports = dict(
            zip((p["name"] for p in declared), free_ports(len(declared)), strict=True)
        )
        self._rewrites = {"0.0.0.0": "127.0.0.1"}
        self._rewrites |= {str(p["containerPort"]): str(self.ports[p["name"]]) for p in declared}
        self._folders, files = {}, {}
        for volume in self.spec["volumes"]:
            source = volume.get("persistentVolumeClaim", {}) | volume.get("secret", {})
            shared = source.get("claimName") or source.get("secretName")
            path = self._folders[volume["name"]] = (
                volumes[shared] if shared else folder / volume["name"]
            )
            path.mkdir(parents=True, exist_ok=True)
            if "configMap" in volume:
                data = rendered(overlay)["ConfigMap", volume["configMap"]["name"]]["data"]
                files[volume["name"]] = data
        for each in self.containers.values():
            for mount in each["volumeMounts"]:
                for file, text in files.get(mount["name"], {}).items():
                    (self._folders[mount["name"]] / file).write_text(self._local(text, each))

    def _local(self, text, container):
        mounts = {m["mountPath"]: str(self._folders[m["name"]]) for m in container["volumeMounts"]}
        rewrites = self._rewrites | mounts
        longest_first = sorted(rewrites, key=len, reverse=True)
        text = re.sub("|".join(map(re.escape, longest_first)), lambda m: rewrites[m[0]], text)
        # A Job's pods are named after their index, under their Service.
        worker = rf"{self._name}-(\d+)\.{self.spec.get('subdomain')}:(\d+)"
        return re.sub(worker, lambda m: f"127.0.0.1:{int(m[2]) + int(m[1])}", text)

    @contextmanager
    def running(self, name, prefix=()):
        container = self.containers[name]
        scratch = self._local("/tmp", container)
        env = {"HOME": scratch, "TMPDIR": scratch}
        for each in container.get("env", []):
            if "valueFrom" in each:
                assert "job-completion-index" in each["valueFrom"]["fieldRef"]["fieldPath"]
            value = self._local(each.get("value", str(self._index)), container)
            env[each["name"]] = re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], value)
        env["PATH"] = f"{environment(container['image'])}:{os.defpath}"
        command = [
            self._local(each, container) for each in container["command"] + container["args"]
        ]
        with subprocess.Popen(
            [*prefix, *command],
            cwd=self._folder,
            env=env,
            stdout=subprocess.PIPE,
            text=True,
            process_group=0,
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def run(self, name):
        with self.running(name) as process:
            output = process.communicate()[0]
        assert process.returncode == 0
        return output

    def passes(self, name, kind):
        container = self.containers[name]
        probe = container[f"{kind}Probe"]
        if "exec" in probe:
            command = [self._local(each, container) for each in probe["exec"]["command"]]
            return subprocess.run(command).returncode == 0
        return self.get(**probe["httpGet"]) is not None

    def get(self, port, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.ports[port]}{path}", timeout=60) as response:
                return response.read().decode()
        except urllib.error.URLError, ConnectionError:
            return None
