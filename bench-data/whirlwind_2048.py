"""`unwrap` beside whirlwind on the same cases, at 2048 x 2048."""

import whirlwind
from common import Bench, Row, instruction_sets
from unwrap import SEEDS, Scene, load_cases, ours, peer


def measure(bench: Bench) -> list[Row]:
    cases, rows = load_cases(bench), []
    for case, looks in cases.LOOKS.items():
        scene = Scene(looks, *cases.simulate(case, 2048, SEEDS[0]))
        theirs = peer(whirlwind.unwrap, scene)
        for simd in instruction_sets():
            own = min((ours(bench, "merge", simd, scene) for _ in range(3)), key=lambda it: it[0])
            rows.append(
                {
                    "case": f"{case}, {simd}",
                    "CPU seconds": own[0],
                    "whirlwind's": theirs[0],
                    "times as fast": theirs[0] / own[0],
                    "right": f"{scene.score(*own[1:])[0]:.2f}",
                    "right in whirlwind's": f"{scene.score(*theirs[1:])[0]:.2f}",
                }
            )
    return rows
