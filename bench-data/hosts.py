"""Emulated hosts: network namespaces with shaped links, whose programs get a share of a core.

Eight hosts fit on two cores in slow motion. Each gets SHARE of a core and SHARE of its link's rate,
so the clock's time multiplied by SHARE is what full hosts would take. It needs root and iproute2.
"""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from common import Row

SHARE = 0.18
# For each core: 1 Gbit/s for four.
MBIT = 250
# The time between decisions to pause a host, in seconds.
PERIOD = 0.004
# These addresses exist only within the namespaces.
SUBNET = "10.0.0"
SWITCH = f"{SUBNET}.254"


def shell(script: str) -> str:
    return subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE).stdout.decode()


@dataclass(frozen=True)
class Network:
    """A switch and its hosts, by the names of their namespaces."""

    switch: str
    hosts: list[str]

    def received(self) -> int:
        """The bytes that all hosts have received so far."""
        links = [json.loads(shell(f"ip -n {host} -j -s link show eth0"))[0] for host in self.hosts]
        return sum(link["stats64"]["rx"]["bytes"] for link in links)

    def shape(self, number: int, speed: float) -> None:
        """Give both directions of one host's link `speed` times the usual rate."""
        limit = f"root tbf rate {MBIT * SHARE * speed}mbit burst 128kb latency 400ms"
        shell(f"""
            tc -n {self.hosts[number]} qdisc replace dev eth0 {limit}
            tc -n {self.switch} qdisc replace dev port{number} {limit}""")


@contextlib.contextmanager
def network(count: int) -> Iterator[Network]:
    switch, *hosts = (f"swathflow{os.getpid()}-{name}" for name in ["switch", *range(count)])
    net = Network(switch, hosts)
    try:
        shell(f"""
            ip netns add {switch}
            ip -n {switch} link set lo up
            ip -n {switch} link add bridge0 up type bridge
            ip -n {switch} address add {SWITCH}/24 dev bridge0""")
        for number, host in enumerate(hosts):
            shell(f"""
                ip netns add {host}
                ip -n {switch} link add port{number} type veth peer name eth0 netns {host}
                ip -n {switch} link set port{number} master bridge0 up
                ip -n {host} address add {SUBNET}.{number + 1}/24 dev eth0
                ip -n {host} link set eth0 up
                ip -n {host} link set lo up""")
            net.shape(number, 1)
        yield net
    finally:
        for name in [switch, *hosts]:
            subprocess.run(["ip", "netns", "delete", name], check=False, stderr=subprocess.DEVNULL)


def start_in(
    namespace: str, command: Sequence[object], folder: Path, variables: dict[str, str], log: Path
) -> subprocess.Popen[bytes]:
    """Start a process group that has none of the user's own credentials or proxies."""
    with log.open("w") as printed:
        return subprocess.Popen(
            ["ip", "netns", "exec", namespace, *map(str, command)],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": str(folder)} | variables,
            stdout=printed,
            start_new_session=True,
        )


class Host:
    """A supervisor and its process, which are paused while they have had more than their share."""

    def __init__(self, supervisor: subprocess.Popen[bytes], share: float) -> None:
        self.supervisor = supervisor
        self.share = share
        self.cpu_seconds: dict[int, float] = {}
        self.debt = 0.0

    def send(self, number: signal.Signals) -> None:
        if self.supervisor.returncode is None:
            os.killpg(self.supervisor.pid, number)

    def pace(self, elapsed: float) -> None:
        own = self.supervisor.pid
        before = sum(self.cpu_seconds.values())
        with contextlib.suppress(OSError):
            children = Path(f"/proc/{own}/task/{own}/children").read_text().split()
            for process in [own, *map(int, children)]:
                # Linux's id for the CPU clock of another process.
                self.cpu_seconds[process] = time.clock_gettime(~process << 3 | 2)
        used = sum(self.cpu_seconds.values()) - before
        # A real host cannot make up for time that it spent waiting.
        self.debt = max(self.debt + used - self.share * elapsed, -PERIOD)
        # Repeated, since a child that is being forked can miss one.
        self.send(signal.SIGSTOP if self.debt > 0 else signal.SIGCONT)


def run(
    net: Network,
    command: Sequence[object],
    folder: Path,
    variables: dict[str, str],
    speeds: Sequence[float],
    lose_at: float = float("inf"),
) -> Row:
    """Run swathflow on a host for each of `speeds`, and kill process 0 for good at `lose_at`.

    Returns the summary, with the emulated `seconds` and the bytes `received` over all links.
    """
    count = len(speeds)
    (folder / "hosts").write_text("".join(f"{SUBNET}.{at + 1}:2101\n" for at in range(count)))
    command = [*command, "-w", 1, "-n", count, "-h", "hosts", "--restarts", 1, "--json", "-p"]
    variables = variables | {"SWATHFLOW_SECRET": secrets.token_hex()}
    received = net.received()
    started = last = time.monotonic()
    logs = [folder / f"summary{at}.json" for at in range(count)]
    hosts = [
        Host(start_in(net.hosts[at], [*command, at], folder, variables, logs[at]), SHARE * speed)
        for at, speed in enumerate(speeds)
    ]
    leader = 0
    try:
        while running := [host for host in hosts if host.supervisor.poll() is None]:
            time.sleep(PERIOD)
            before, last = last, time.monotonic()
            for host in running:
                host.pace(last - before)
            if (last - started) * SHARE > lose_at:
                hosts[0].send(signal.SIGKILL)
                leader = 1
    finally:
        for host in hosts:
            host.send(signal.SIGKILL)
    if any(host.supervisor.returncode for host in hosts[leader:]):
        raise RuntimeError(f"{command} failed")
    summary = json.loads(logs[leader].read_text())
    return summary | {"seconds": (last - started) * SHARE, "received": net.received() - received}
