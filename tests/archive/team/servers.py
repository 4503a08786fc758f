"""A real OpenSearch cluster on loopback, in a temporary directory. The benchmark uses it too."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

# Where `.ci/install-opensearch` puts it.
INSTALL_DIRECTORY = (
    Path(os.environ.get("BACKSTORY_TOOLS") or Path.home() / ".cache/backstory-tools") / "opensearch"
)
_IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


@dataclass
class OpenSearchNode:
    port: int
    process: subprocess.Popen
    log: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def request(self, method: str, path: str, body: object = None) -> Any:
        """Bypasses the product's client, so that the cluster's contents are checked independently."""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=300)) as connection:
            data = None if body is None else json.dumps(body)
            connection.request(method, path, data, {"content-type": "application/json"})
            response = connection.getresponse()
            payload = json.load(response)
        if response.status >= 300:
            raise OSError(f"{method} {path}: {payload}")
        return payload

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def find_free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@contextmanager
def run_cluster(
    node_count: int = 1, heap: str = "384m", install_directory: Path = INSTALL_DIRECTORY
) -> Iterator[list[OpenSearchNode]]:
    with ExitStack() as stack:
        # OpenSearch refuses to run as root, and another user may enter neither root's home nor pytest's.
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="opensearch")))
        directory.chmod(0o755)
        for part in ("lib", "libexec"):
            shutil.copytree(
                install_directory / part, directory / part, symlinks=True, copy_function=_link_or_copy
            )
        (directory / "libexec/opensearch/plugins").mkdir(exist_ok=True)
        ports = find_free_ports(2 * node_count)
        nodes = []
        for number in range(node_count):
            nodes.append(_start_node(directory, number, ports[number], ports[node_count:], heap))
            stack.callback(nodes[-1].kill)
        for node in nodes:
            _wait_until_healthy(node, node_count)
        yield nodes


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # another disk
        shutil.copy2(source, target)


def _start_node(directory: Path, number: int, port: int, peers: list[int], heap: str) -> OpenSearchNode:
    program, node_directory = directory / "libexec/opensearch", directory / f"node{number}"
    shutil.copytree(program / "config", node_directory)
    settings = {
        "node.name": node_directory.name,
        "path.data": f"{node_directory}/data",
        "path.logs": f"{node_directory}/logs",
        "network.host": "127.0.0.1",
        "http.port": port,
        "transport.port": peers[number],
        "discovery.seed_hosts": [f"127.0.0.1:{peer}" for peer in peers],
        "cluster.initial_cluster_manager_nodes": [f"node{index}" for index in range(len(peers))],
        "cluster.routing.allocation.disk.threshold_enabled": False,
    }
    (node_directory / "opensearch.yml").write_text(json.dumps(settings))
    options = f"-Xms{heap} -Xmx{heap} -XX:+UseSerialGC -XX:-UsePerfData -Djava.io.tmpdir={node_directory}"
    options += " -XX:TieredStopAtLevel=1" * (len(peers) == 1) + " -javaagent:agent/opensearch-agent.jar"
    (node_directory / "jvm.options").write_text("\n".join(options.split()))
    for path in (node_directory, *node_directory.iterdir()) if _IS_ROOT else ():
        shutil.chown(path, "nobody")
    environment = {
        "HOME": str(node_directory),
        "PATH": os.defpath,
        "OPENSEARCH_JAVA_HOME": f"{directory}/lib/jvm",
        "OPENSEARCH_PATH_CONF": str(node_directory),
        "OPENSEARCH_TMPDIR": str(node_directory),
    }
    with (node_directory / "output").open("wb") as log:
        process = subprocess.Popen(
            [program / "bin/opensearch"],
            env=environment,
            cwd=node_directory,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            user="nobody" if _IS_ROOT else None,
        )
    return OpenSearchNode(port, process, node_directory / "output")


def _wait_until_healthy(node: OpenSearchNode, node_count: int) -> None:
    deadline = time.monotonic() + 600
    while node.process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            node.request("GET", f"/_cluster/health?wait_for_nodes={node_count}&wait_for_status=green")
            return
        time.sleep(0.2)
    raise RuntimeError(f"OpenSearch did not start:\n{node.log.read_text()}")
