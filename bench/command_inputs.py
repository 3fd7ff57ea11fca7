"""The files and stores on which commands.py times the commands."""

import json
import random
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import imports
from measure import output

RACK, POD = 32, 512
RUN = "run --gpus 1 --no-check"
H100S = "{count: 8, model: H100, memory: 80GiB, nvlink: all}"
MODELS = ("A100", "H100", "H200", "L40S", "B200")
MODEL_CONFIG = Path(__file__).parents[1] / "samples/models/llama-3.1-8b.json"


def host_name(host: int) -> str:
    return f"n{host:05}"


def place_of(host: int) -> str:
    return f"{{pod: p{host // POD}, rack: r{host // RACK}}}"


class Inputs:
    """The files and stores of one scale. At 1,000 there are 16,000 hosts and 64,000 ranks."""

    def __init__(self, program: Path, driver: Path, folder: Path, scale: int) -> None:
        self.program, self.driver, self.folder = program, driver, folder
        self.scale, self.hosts = scale, 16 * scale
        for name in ("logs", "state"):
            (folder / name).mkdir(parents=True)
        self.write_clusters()
        self.write_requests()
        self.write_hostfiles()
        self.write_imports()
        self.write_stores()
        self.write_runs()

    def write(self, name: str, *parts: str | Iterable[str]) -> None:
        lines = (line for part in parts for line in ([part] if isinstance(part, str) else part))
        (self.folder / name).write_text("\n".join(lines) + "\n")

    def racks(self) -> Iterator[tuple[int, str]]:
        for first in range(0, self.hosts, RACK):
            yield first, f"n[{first:05}-{min(first + RACK, self.hosts) - 1:05}]"

    def write_clusters(self) -> None:
        top = f"levels: [pod, rack]\ndefaults: {{cpus: 224, memory: 2TiB, gpus: {H100S}}}\nhosts:"
        racks = [f'- {{names: "{names}", at: {place_of(first)}}}' for first, names in self.racks()]
        self.write("cluster.yaml", top, racks)
        different = (
            f"- {{names: {host_name(h)}, at: {place_of(h)}, cpus: {64 + h},"
            f" labels: {{serial: s{h}}},"
            f" gpus: {{count: 8, model: {MODELS[h % 5]}, memory: {40000 + h}MiB, nvlink: all}}}}"
            for h in range(self.hosts)
        )
        self.write("different.yaml", top, different)
        speeds = top.replace("cpus: 224", "nics: {count: 8, speed: 400Gb/s}")
        self.write("speeds.yaml", "oversubscription: {pod: 7, rack: 2}", speeds, racks)
        self.write("machine.txt", "gpus 8 81559 switch NVIDIA H100 80GB HBM3")

    def write_requests(self) -> None:
        def request(name: str, *parts: str | Iterable[str], cluster: str = "cluster") -> None:
            self.write(f"{name}.yaml", f"name: {name}\ncluster: {cluster}.yaml\njobs:", *parts)

        def mesh(dp: int) -> str:
            shape = f"shape: [4, {dp}, 8], axes: [pp, dp, tp], within: {{tp: nvlink}}"
            return f"- {{name: trainer, command: [train], mesh: {{{shape}}}}}"

        many = range(10 * self.scale)
        request("mesh", mesh(2 * self.scale))
        request("too-large", mesh(5 * self.scale))
        request("on-different", mesh(2 * self.scale), cluster="different")
        shutil.copy(MODEL_CONFIG, self.folder / "config.json")
        workload = (
            f"config: config.json, trainer: megatron, sequence: 8192, parallel: {{tp: 8, pp: 4,"
            f" dp: {2 * self.scale}}}, global_batch: {32 * self.scale}"
        )
        request("workload", f"- {{name: t, workload: {{{workload}}}}}", cluster="speeds")
        request("jobs", (f"- {{name: job{i}, tasks: {1 + i % 8}, within: host}}" for i in many))
        request("replicas", f"- {{name: server, replicas: {100 * self.scale}, device: gpu}}")
        request("shares", f"- {{name: server, replicas: {100 * self.scale}, share: 0.25}}")
        request("cpus", f"- {{name: w, tasks: {100 * self.scale}, device: cpu, cpus: 16}}")
        experts = f"shape: [2, {32 * self.scale}], axes: [dp, ep], all_to_all: [ep]"
        request("experts", f"- {{name: moe, mesh: {{{experts}}}}}")
        guests = (f"- {{name: job{i}, tasks: 8, colocate_with: base}}" for i in many)
        request("colocated", "- {name: base, tasks: 8}", guests)
        request("tf", f"- {{name: worker, tasks: {4 * self.scale}, devices_per_task: 8}}")
        request("spread", f"- {{name: s, replicas: {len(many)}, tasks: 4, spread: host}}")
        request(
            "relaxed",
            (f"- {{name: job{i}, tasks: 9, within: host}}" for i in many),
            "soft_placement: true",
        )
        rules = (
            f"- {{match: '/job:w/task:{i}', device: 'gpu:{i % 8}', hosts: {host_name(i)}}}"
            for i in many
        )
        request("rules", f"- {{name: w, tasks: {len(many)}}}\nrules:", rules)
        request("mistyped", (f"- {{name: job{i}}}" for i in many), "- {name: last, taks: 2}")
        self.write("here.yaml", "hosts: [{names: localhost, gpus: {count: 0}}]")
        local = f"- {{name: w, tasks: {max(1, self.scale // 10)}, command: ['true']}}"
        request("local", local, cluster="here")
        trace = (f"j{i},{2 ** (i % 4)},{i / self.scale},{20 + i % 60}" for i in many)
        self.write("trace.csv", "name,gpus,submit,duration", trace)
        gangs = (f"8,{2 << i % 3},{i / self.scale},{20 + i % 60}" for i in many)
        self.write("gangs.csv", "gpus,tasks,submit,duration", gangs)

    def write_hostfiles(self) -> None:
        """Every other host, shuffled, with the mesh's ranks."""
        hosts = [host_name(host) for host in range(0, self.hosts, 2)]
        random.Random(1).shuffle(hosts)
        self.write("hosts.txt", hosts)
        ranks = (f"rank {rank}={hosts[rank // 8]} slot=0" for rank in range(8 * len(hosts)))
        self.write("ranks.txt", ranks)

    def write_imports(self) -> None:
        nodes = [imports.kubernetes_node(host) for host in range(2 * self.scale)]
        for kind, files in {
            "slurm": imports.slurm_lines(self.hosts),
            "kubernetes": {"nodes.json": json.dumps({"kind": "List", "items": nodes})},
            "hwloc": imports.hwloc(self.scale),
            "nvidia-smi": imports.matrix(self.hosts),
            "infiniband": imports.ibnetdiscover(4 * self.scale),
            "aws": imports.aws(self.hosts),
        }.items():
            (self.folder / kind).mkdir()
            imports.save(self.folder / kind, files)
        self.write(
            "pod.yaml", "spec: {containers: [{image: a, resources: {limits: {rdma/ib: 1}}}]}"
        )

    def write_stores(self) -> None:
        """In held.db the mesh is placement 1, and up to 100 small placements follow it."""
        self.run("plan jobs.yaml --no-check", "jobs.db")
        self.run("plan tf.yaml --no-check", "tf.db")
        self.run("plan local.yaml --no-check", "local.db")
        self.run("plan mesh.yaml --no-check", "held.db")
        for i in range(max(1, self.scale // 10)):
            self.write("one.yaml", f"name: one{i}\ncluster: cluster.yaml\njobs: [{{name: w}}]")
            self.run("plan one.yaml --no-check", "held.db")
        self.copy_store("held.db", "drained.db")
        self.run(f"drain n[00000-{self.hosts // 8:05}] --reason test", "drained.db")
        self.copy_store("drained.db", "repaired.db")
        self.run("plan mesh.yaml --no-check", "repaired.db")

    def write_runs(self) -> None:
        """In runs.db, run 1 has a long log, and a sweep follows in which every other line fails."""
        self.write("true.txt", ["true"] * self.scale)
        self.write("sleeps.txt", ["sleep 600"] * 10 * self.scale)
        self.write("swept.txt", ["true", "false"] * 5 * self.scale)
        self.run(f"{RUN} --name loud --detach -- seq {1000 * self.scale}", "runs.db")
        self.run("wait loud", "runs.db")
        self.run(f"{RUN} --each swept.txt", "runs.db", status=1)

    def copy_store(self, source: str, target: str) -> None:
        for leftover in self.folder.glob(f"{target}*"):
            leftover.unlink()
        if (self.folder / source).exists():
            shutil.copy(self.folder / source, self.folder / target)

    def words(self, command: str) -> list[str | Path]:
        command = command.replace("HALF", f"n[00000-{self.hosts // 2:05}]")
        command = command.replace("GPUS", str(64 * self.scale))
        command = command.replace("NAMES", " ".join(["/job:a/task:1", "gpu"] * self.scale))
        words: list[str | Path] = [self.program]
        for word in command.split():
            words += sorted(self.folder.glob(word)) if "." in word or "*" in word else [word]
        return words

    def environment(self, store: str) -> dict[str, str]:
        """This machine has eight GPUs of the stand-in driver."""
        folders = ("DPENGINE_CLAIMS_DIR", "DPENGINE_SITE", "XDG_STATE_HOME")
        return dict.fromkeys(folders, str(self.folder / "state")) | {
            "DPENGINE_DB": str(self.folder / store),
            "LD_LIBRARY_PATH": str(self.driver),
            "STANDIN_MACHINE": str(self.folder / "machine.txt"),
        }

    def run(self, command: str, store: str, status: int = 0) -> None:
        output(self.words(command), self.environment(store), status)
