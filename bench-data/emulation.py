"""Eight emulated hosts, on a disk and through S3, and with a slow and a lost one."""

import contextlib
import json
import math
import os
import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import hosts
from common import Bench, Row

EIGHT = [1.0] * 8
# The edges of the inputs, at which each job takes a minute or a little more on one core.
EDGES = {"link": 5632, "displacement": 3328, "filter": 6656, "unwrap": 8448, "segment": 51_000}
S3_EDGE = 2560
# One host alone fits on a core at this many times the pace of each of eight.
ALONE = 5.0
S3_PORT = 8333


def make_input(bench: Bench, job: str, edge: int, target: Path) -> None:
    size = ["--size", f"{edge}x{edge}"]
    if job == "segment":
        bench.run("simulate", "scene", "-o", target / "scene.tif", *size)
    elif job == "unwrap":
        bench.run("simulate", "stack", "-o", target.with_name("slcs"), *size, "--dates", 9)
        bench.run("interfere", target.with_name("slcs"), "-o", target, "--nearest", 1)
        shutil.rmtree(target.with_name("slcs"))
    else:
        bench.run("simulate", "stack", "-o", target, *size, "--dates", 16)


def commands(job: str, source: object, out: object) -> dict[str, list[object]]:
    if job != "segment":
        return {f"`{job}`": [job, source, "-o", out]}
    labels: list[object] = [job, f"{source}/scene.tif", "-o", f"{out}/labels.tif"]
    polygons = ["--polygons", f"{out}/segments.gpkg"]
    return {"`segment`": labels, "`segment --polygons`": [*labels, *polygons]}


def row(job: str, case: str, alone: float, run: Row, size: int) -> Row:
    return {
        "job": job,
        "eight hosts": case,
        "one, seconds": alone,
        "eight, seconds": run["seconds"],
        "speed-up": f"{alone / run['seconds']:.1f}",
        "over the links, times the input": f"{run['received'] / size:.2f}",
    }


def on_disk(bench: Bench, net: hosts.Network, job: str, folder: Path, size: int) -> Iterator[Row]:
    out = folder / "out"
    for name, command in commands(job, folder / "input", out).items():
        alone, _ = bench.run(*command, "-w", 1)
        emulate = partial(hosts.run, net, [bench.program.resolve(), *command], folder, {})
        shutil.rmtree(out)
        even = emulate(EIGHT)
        yield row(name, "on a disk", alone, even, size)
        if job in ("link", "displacement"):
            shutil.rmtree(out)
            slowed = emulate([*EIGHT[1:], 0.25])
            yield row(name, "one at a quarter of the speed", alone, slowed, size)
            shutil.rmtree(out)
            lessened = emulate(EIGHT, even["seconds"] / 2)
            yield row(name, "process 0 lost halfway", alone, lessened, size)
        shutil.rmtree(out)


@contextlib.contextmanager
def object_store(net: hosts.Network, folder: Path) -> Iterator[dict[str, str]]:
    """Run SeaweedFS at the switch, at full speed. Yields the variables that lead to it."""
    weed = shutil.which(os.environ.get("SWATHFLOW_TEST_WEED", "weed"))
    if weed is None:
        raise RuntimeError("`weed` is not on PATH, and SWATHFLOW_TEST_WEED does not name it")
    keys = {"accessKey": "emulated-hosts", "secretKey": secrets.token_hex()}
    identity = {"name": "hosts", "credentials": [keys], "actions": ["Admin"]}
    folder.mkdir()
    (folder / "keys.json").write_text(json.dumps({"identities": [identity]}))
    options = f"""server -s3 -s3.config=keys.json -s3.port={S3_PORT} -s3.port.iceberg=0 -dir=.
        -ip={hosts.SWITCH} -master.peers=none -master.telemetry=false -volume.minFreeSpace=0
        -volume.max=100"""
    # Its sockets in /tmp are named by their ports, which another server here may have too.
    script = 'mount -t tmpfs own /tmp && exec "$0" "$@" 2>&1'
    command = ["sh", "-c", script, Path(weed).resolve(), *options.split()]
    server = hosts.start_in(net.switch, command, folder, {}, folder / "log")
    try:
        while not hosts.shell(f"ip netns exec {net.switch} ss -Hlt sport = {S3_PORT}"):
            if server.poll() is not None:
                raise RuntimeError((folder / "log").read_text())
            time.sleep(0.2)
        subprocess.run(
            ["ip", "netns", "exec", net.switch, weed, "shell", f"-master={hosts.SWITCH}:9333"],
            input=b"s3.bucket.create -name bucket\n",
            check=True,
            capture_output=True,
        )
        yield {
            "AWS_ENDPOINT_URL": f"http://{hosts.SWITCH}:{S3_PORT}",
            "AWS_ACCESS_KEY_ID": keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        }
    finally:
        server.kill()
        server.wait()


def through_s3(bench: Bench, net: hosts.Network, edge: int, folder: Path) -> Row:
    program = bench.program.resolve()
    with object_store(net, folder / "store") as variables:
        stack = "s3://bucket/stack"
        simulate = [program, "simulate", "stack", "-o", stack, "--size", f"{edge}x{edge}"]
        command = [*simulate, "--dates", 16]
        if hosts.start_in(net.switch, command, folder, variables, folder / "log").wait():
            raise subprocess.SubprocessError(f"{command} failed")
        link = [program, "link", stack, "-o"]
        eight = hosts.run(net, [*link, "s3://bucket/eight"], folder, variables, EIGHT)
        net.shape(0, ALONE)
        one = hosts.run(net, [*link, "s3://bucket/one"], folder, variables, [ALONE])
        net.shape(0, 1)
    return row(
        "`link`", "through S3, as is the one", ALONE * one["seconds"], eight, one["received"]
    )


def measure(bench: Bench, scale: float = 1.0) -> list[Row]:
    """`scale` multiplies the area of the inputs."""
    rows: list[Row] = []
    folder = (bench.scratch / "emulation").resolve()
    one_core = os.sched_getaffinity(0)
    os.sched_setaffinity(0, bench.cores)
    with hosts.network(len(EIGHT)) as net:
        for job, full_edge in EDGES.items():
            edge = math.ceil(full_edge * math.sqrt(scale))
            make_input(bench, job, edge, folder / "input")
            size = sum(path.stat().st_size for path in (folder / "input").glob("*.tif"))
            rows += on_disk(bench, net, job, folder, size)
            shutil.rmtree(folder / "input")
        rows.append(through_s3(bench, net, math.ceil(S3_EDGE * math.sqrt(scale)), folder))
    os.sched_setaffinity(0, one_core)
    return rows
