"""What one more date costs, and what a watch costs while it waits and as files come and go."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from common import Bench, Row

DATES = 100
CHANGES = 1000
IDLE_SECONDS = 30


def one_more_date(bench: Bench) -> list[Row]:
    stack, output, aside = (bench.scratch / name for name in ("grown", "motion", "aside.tif"))
    bench.run("simulate", "stack", "-o", stack, "--size", "512x512", "--dates", DATES)
    command = ["displacement", stack, "-o", output, "-w", 1]
    batch = bench.run(*command)[0]
    rows = [{"measure": f"{DATES} dates afresh, CPU seconds", "value": batch}]
    for date in (DATES, DATES - 30):
        file = sorted(stack.glob("*.tif"))[date - 1]
        file.rename(aside)
        bench.run(*command)
        aside.rename(file)
        share = bench.run(*command)[0] / batch
        rows.append({"measure": f"date {date} arriving last, share of that", "value": share})
    return rows


def usage(process: int) -> tuple[float, float]:
    """Its own CPU seconds and its resident MiB."""
    nanoseconds = sum(
        int((task / "schedstat").read_text().split()[0])
        for task in Path(f"/proc/{process}/task").iterdir()
    )
    pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
    return nanoseconds / 1e9, pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def start(bench: Bench, *arguments: object) -> "subprocess.Popen[str]":
    command = list(map(str, [bench.program, "watch", *arguments]))
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def wait_for(watch: "subprocess.Popen[str]", words: str) -> None:
    if not any(words in line for line in watch.stdout or []):
        raise RuntimeError("the watch has ended")


def idle(bench: Bench) -> Row:
    with start(bench, bench.scratch / "grown", "-o", bench.scratch / "motion") as watch:
        try:
            wait_for(watch, "up to date")
            before = usage(watch.pid)[0]
            time.sleep(IDLE_SECONDS)
            share = (usage(watch.pid)[0] - before) / IDLE_SECONDS
        finally:
            watch.terminate()
    return {"measure": f"idle on those {DATES} dates, % of a core", "value": 100 * share}


def turnover(bench: Bench) -> list[Row]:
    """Each change is a new date, in place of the oldest of six."""
    source, folder, rows = bench.scratch / "all", bench.scratch / "rolling", []
    bench.run("simulate", "stack", "-o", source, "--size", "16x16", "--dates", CHANGES + 6)
    files = sorted(source.glob("*.tif"))
    folder.mkdir()
    for file in files[:6]:
        shutil.copy(file, folder)
    options = ["--interval", 0.02, "--min-temporal-coherence", 0, "-w", 1]
    with start(bench, folder, "-o", bench.scratch / "rolled", *options) as watch:
        try:
            wait_for(watch, "wrote")
            for count, (old, new) in enumerate(zip(files, files[6:], strict=False), 1):
                (folder / old.name).unlink()
                shutil.copy(new, folder)
                wait_for(watch, f"+{new.name[:8]}")
                wait_for(watch, "wrote")
                if count in (10, 100, CHANGES):
                    measure = f"resident MiB after {count} arrivals and removals"
                    rows.append({"measure": measure, "value": usage(watch.pid)[1]})
        finally:
            watch.terminate()
    return rows


def measure(bench: Bench) -> list[Row]:
    return [*one_more_date(bench), idle(bench), *turnover(bench)]
