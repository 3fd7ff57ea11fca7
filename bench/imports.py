"""Times `dpengine import` on generated descriptions, each at two sizes to show how it grows."""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import measure, output, print_table, scratch

Files = dict[str, str]
LEAF, SPINE = 32, 16
NODES_PER_FILE = 2048  # keeps kubectl's output under the limit on a file's size


def host(number: int) -> str:
    return f"gpu{number:05}"


def topology(hosts: int) -> str:
    leaves = hosts // LEAF
    lines = [
        f"SwitchName=leaf{i} Nodes=gpu[{i * LEAF:05}-{(i + 1) * LEAF - 1:05}]"
        for i in range(leaves)
    ]
    for i in range(leaves // SPINE):
        lines.append(f"SwitchName=spine{i} Switches=leaf[{i * SPINE}-{(i + 1) * SPINE - 1}]")
    return "\n".join([*lines, f"SwitchName=core Switches=spine[0-{leaves // SPINE - 1}]\n"])


def slurm_ranges(hosts: int) -> Files:
    names = f"NodeName=gpu[00000-{hosts - 1:05}]"
    return {
        "slurm.conf": f"{names} CPUs=224 RealMemory=2063000 Gres=gpu:h100:8\n",
        "gres.conf": f"{names} Name=gpu Type=h100 File=/dev/nvidia[0-7]\n",
        "topology.conf": topology(hosts),
    }


def slurm_lines(hosts: int) -> Files:
    node = "CPUs=224 RealMemory=2063000 Gres=gpu:h100:8 Features=ib,h100"
    return {
        "slurm.conf": "".join(f"NodeName={host(i)} {node}\n" for i in range(hosts)),
        "gres.conf": "".join(
            f"NodeName={host(i)} Name=gpu Type=h100 File=/dev/nvidia{gpu} Cores=0-55\n"
            for i in range(hosts)
            for gpu in range(8)
        ),
        "topology.conf": topology(hosts),
    }


def state(number: int) -> list[str]:
    return ["IDLE", "DRAIN"] if number % 97 == 0 else ["MIXED"]


def scontrol_text(hosts: int) -> Files:
    records = (
        f"NodeName={host(i)} Arch=x86_64 CoresPerSocket=56\n"
        f"   CPUAlloc=0 CPUEfctv=224 CPUTot=224 CPULoad=0.{i % 100}\n"
        "   AvailableFeatures=ib,h100\n   ActiveFeatures=ib,h100\n   Gres=gpu:h100:8(S:0-1)\n"
        f"   NodeAddr={host(i)} NodeHostName={host(i)} Version=24.05.4\n"
        "   OS=Linux 6.8.0-40-generic #40-Ubuntu SMP PREEMPT_DYNAMIC Fri Jul 5 10:34:03 UTC 2024\n"
        f"   RealMemory=2063000 AllocMem=0 FreeMem={2000000 - i} Sockets=2 Boards=1\n"
        f"   State={'+'.join(state(i))} ThreadsPerCore=2 TmpDisk=0 Weight=1 Owner=N/A\n"
        "   Partitions=batch\n   BootTime=2025-01-01T00:00:00 SlurmdStartTime=2025-01-01T00:05:00\n"
        "   CfgTRES=cpu=224,mem=2063000M,billing=224,gres/gpu=8\n   AllocTRES=\n"
        "   CurrentWatts=0 AveWatts=0\n\n"
        for i in range(hosts)
    )
    return {"nodes.txt": "".join(records), "topology.conf": topology(hosts)}


def scontrol_json(hosts: int) -> Files:
    unused = {f"field_{i}": {"set": True, "infinite": False, "number": i} for i in range(16)}
    fixed = {"cpus": 224, "real_memory": 2063000, "gres": "gpu:h100:8(S:0-1)", **unused}
    nodes = [{"name": host(i), "state": state(i), **fixed} for i in range(hosts)]
    return {"nodes.json": json.dumps({"nodes": nodes}, indent=2), "topology.conf": topology(hosts)}


def kubernetes_node(number: int) -> dict[str, object]:
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FLAG{i}": "true" for i in range(60)}
    labels |= {"nvidia.com/gpu.product": "NVIDIA-H100", "nvidia.com/gpu.memory": "81559"}
    labels["example.com/rack"] = f"r{number // LEAF}"
    resources = {"cpu": "224", "memory": f"{2113000000 + number % 7 * 4}Ki", "nvidia.com/gpu": "8"}
    images = [{"names": [f"example.com/image@sha256:{i:064}"], "sizeBytes": i} for i in range(15)]
    return {
        "kind": "Node",
        "metadata": {"name": host(number), "labels": labels},
        "status": {"allocatable": resources, "capacity": resources, "images": images},
    }


def yaml_lines(value: object, indent: str) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            first, *rest = yaml_lines(item, indent + "  ")
            yield from [f"{indent}- {first.lstrip()}", *rest]
    elif isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, list | dict):
                yield f"{indent}{key}:"
                yield from yaml_lines(item, indent + "  " * isinstance(item, dict))
            else:
                yield f'{indent}{key}: "{item}"'
    else:
        yield f"{indent}{value}"


def kubernetes(hosts: int, write: Callable[[object], str]) -> Files:
    starts = range(0, hosts, NODES_PER_FILE)
    pages = ([kubernetes_node(start + i) for i in range(NODES_PER_FILE)] for start in starts)
    return {f"nodes{i}": write({"kind": "List", "items": page}) for i, page in enumerate(pages)}


def kubernetes_json(hosts: int) -> Files:
    return kubernetes(hosts, lambda page: json.dumps(page, indent=4))


def kubernetes_yaml(hosts: int) -> Files:
    return kubernetes(hosts, lambda page: "\n".join(yaml_lines(page, "")))


def hwloc(hosts: int) -> Files:
    core = '<object type="Core" cpuset="0xffffffff,0xffffffff"><object type="PU"/></object>\n'

    def gpu(number: int, bus: int) -> str:
        return (
            f'<object type="PCIDev" pci_busid="0000:{bus:02x}:00.0" pci_type="0302 [10de:2330]">'
            f'<object type="OSDev" name="nvml{bus}"><info name="GPUModel" value="H100"/>'
            f'<info name="NVIDIAUUID" value="GPU-{number:08x}-{bus:04x}"/></object></object>\n'
        )

    return {
        f"{i}.xml": '<topology version="2.0"><object type="Machine" cpuset="0xffffffff">'
        f'<info name="HostName" value="{host(i)}"/>{core * 224}'
        f"{''.join(gpu(i, bus) for bus in range(8))}</object></topology>\n"
        for i in range(hosts)
    }


def matrix(_hosts: int) -> Files:
    rows = [f"GPU{a} " + " ".join("X" if a == b else "NV18" for b in range(8)) for a in range(8)]
    return {"topo.txt": "\n".join([" ".join(f"GPU{i}" for i in range(8)), *rows])}


def fat_tree(hosts: int) -> Iterator[tuple[str, str]]:
    """The cables of a non-blocking fabric of three tiers, with 8 rails and 1,024 hosts a pod."""
    pods = (hosts + 1023) // 1024
    for rail in range(8):
        for number in range(hosts):
            leaf, pod = f"MF0;leaf{number // LEAF}-{rail}:MQM9700/U1", number // 1024
            spine = f"MF0;spine{pod}-{rail}-{number % LEAF}:MQM9700/U1"
            yield leaf, f"{host(number)} mlx5_{rail}"
            yield leaf, spine
            yield spine, f"MF0;core{(number % 1024 * 8 + rail) * pods // 64}:MQM9700/U1"


def ibnetdiscover(hosts: int) -> Files:
    guids: dict[str, str] = {}
    cables: dict[str, list[str]] = {}
    for ends in fat_tree(hosts):
        for node in ends:
            guids.setdefault(node, f"{'S' if ';' in node else 'H'}-2c5eab03{len(guids):08x}")
        ports = [len(cables.setdefault(node, [])) + 1 for node in ends]
        for own, peer in (0, 1), (1, 0):
            far = f'"{guids[ends[peer]]}"[{ports[peer]}]\t\t# "{ends[peer]}" lid 647 4xNDR'
            cables[ends[own]].append(f"[{ports[own]}]\t{far}\n")
    records = (
        f"\nvendid=0x2c9\ndevid=0xd2f2\nsysimgguid=0x{guids[node][2:]}\n"
        f'{"Switch" if ";" in node else "Ca"}\t65 "{guids[node]}"\t\t# "{node}"\n'
        + "".join(cables[node])
        for node in sorted(cables)
    )
    return {"fabric.txt": "".join(records)}


def aws(hosts: int) -> Files:
    instances = [
        {
            "InstanceId": f"i-{i:017x}",
            "InstanceType": "p5.48xlarge",
            "NetworkNodes": [f"nn-{i // size:015x}{size % 251:02x}" for size in (4096, 256, 16)],
        }
        for i in range(hosts)
    ]
    return {"topology.json": json.dumps({"Instances": instances}, indent=4)}


CASES: list[tuple[str, str, Callable[[int], Files], int]] = [
    ("Slurm's files, with ranges", "slurm", slurm_ranges, 16384),
    ("Slurm's files, a line a host and GPU", "slurm", slurm_lines, 16384),
    ("scontrol show nodes", "slurm", scontrol_text, 16384),
    ("scontrol show nodes --json", "slurm", scontrol_json, 16384),
    ("kubectl -o json", "kubernetes", kubernetes_json, 8192),
    ("kubectl -o yaml", "kubernetes", kubernetes_yaml, 8192),
    ("lstopo, a file a host", "hwloc", hwloc, 2048),
    ("nvidia-smi --into", "nvidia-smi", matrix, 16384),
    ("ibnetdiscover, 8 rails, 3 tiers", "infiniband", ibnetdiscover, 4096),
    ("aws ec2 describe-instance-topology", "aws", aws, 16384),
]


def save(folder: Path, files: Files) -> list[Path]:
    for name, text in files.items():
        (folder / name).write_text(text)
    return [folder / name for name in files]


def options(program: str, kind: str, hosts: int, folder: Path) -> list[str | Path]:
    if kind == "kubernetes":
        return ["--levels", "example.com/rack"]
    if kind != "nvidia-smi":
        return []
    cluster = output([program, "import", "slurm", *save(folder, slurm_ranges(hosts))])
    return ["--into", *save(folder, {"c.yaml": cluster}), "--hosts", f"gpu[00000-{hosts - 1:05}]"]


def main(program: str) -> None:
    rows: list[list[object]] = []
    for title, kind, generate, most in CASES:
        for hosts in (most // 4, most):
            with scratch(program) as folder:
                paths = save(folder, generate(hosts))
                command = [program, "import", kind, *paths, *options(program, kind, hosts, folder)]
                timing = measure(command, runs=3)
                size = sum(path.stat().st_size for path in paths) / 2**20
                lines = output(command).count("\n")
            rows.append([title, hosts, size, timing.wall_ms, timing.cpu_ms, timing.peak_mib, lines])
    header = ["source", "hosts", "input MiB", "wall ms", "CPU ms", "peak MiB", "lines printed"]
    print_table("dpengine import", header, rows)


if __name__ == "__main__":
    main(sys.argv[1])
