"""A hundred seeded faults. The test that tries them fails at the first hang or spoiled output."""

import json
import re

from common import Bench, Row

TRIALS = 100


def measure(bench: Bench) -> list[Row]:
    command = "cargo test --locked --workspace --test program trials:: -- --nocapture"
    printed = bench.on_all_cores(*command.split(), SWATHFLOW_TRIALS=str(TRIALS))
    trials = [json.loads(line) for line in re.findall(r"^trial (.*)$", printed, re.MULTILINE)]
    faults = dict.fromkeys(trial["fault"] for trial in trials)
    return [
        {
            "fault": re.sub(r"\B([A-Z])", r" \1", fault).lower(),
            "trials passed": sum(trial["fault"] == fault for trial in trials),
            "in time to stop the run": sum(
                trial["stopped"] for trial in trials if trial["fault"] == fault
            ),
        }
        for fault in faults
    ]
