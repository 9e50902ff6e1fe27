"""Every speed ratio, side by side in one run. Run it on an idle machine.

    python benchmarks/speed.py [NAME...]      by default all; or some of JOBS, lan-evaluation, race

It needs DGL, PyKEEN, and the FB15k-237, FB15k Subject-10 and GraIL benchmarks.
"""

import sys

import against_pykeen
import graph_models
import torch
from harness import in_fresh_process, measure

from kgtutor.models.fast.kernels import has_native_bf16, inner_products
from kgtutor.recipes.environment import environment

ENTITIES, QUERIES, TEST_QUERIES = 14_541, 149_689, 22_850  # of FB15k-237; distinct queries
WGCN = 6 * ENTITIES * (100 * 150 + 150 * 200)
# name -> (set-up, the ratio to reach, floating-point operations in our matrix products,
#          the baseline's batch sizes or forms to try, whether there is a bf16 form)
JOBS = {
    "evaluation": (
        against_pykeen.evaluation,
        30,
        2 * TEST_QUERIES * ENTITIES * 200,
        (256, 1024),
        False,
    ),
    "epoch": (against_pykeen.epoch, 3, 6 * QUERIES * ENTITIES * 200, (256, 1024), True),
    "wgcn": (graph_models.wgcn_layers, 2.5, WGCN, (), True),
    "sacn-step": (
        graph_models.sacn_step,
        3.5,
        WGCN + 6 * 128 * 200 * (40_000 + ENTITIES),
        (),
        True,
    ),
    "kbgat-step": (graph_models.kbgat_encoder_step, 20, 6 * ENTITIES * 200 * 700, (), True),
    "convkb": (graph_models.convkb_ranking, 50, 0, (32, 128), False),
    "lan-step": (graph_models.lan_step, 5, 0, (), True),
    "nbfnet-step": (graph_models.nbfnet_step, 2, 0, ("dgl", "plain"), False),
}
PRECISIONS = ["float32", *["bf16"] * has_native_bf16(torch.device("cpu"))]


def large_product(precision):
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    left, right = torch.randn(2, 2048, 2048).to(dtype)
    return lambda: inner_products(left, right)


def side_by_side(name, peak):
    setup, target, operations, batch_sizes, has_bf16 = JOBS[name]
    tried = {
        size: measure(setup, "baseline", *[size][: bool(size)], baseline=True)
        for size in batch_sizes or [0]
    }
    size, baseline = min(tried.items(), key=lambda each: each[1].seconds)
    batch = f"; best of {batch_sizes}: {size}" * bool(size)
    print(f"{name} (target {target}x)\n  baseline {baseline}{batch}")
    for precision in PRECISIONS[: 1 + has_bf16]:
        ours = measure(setup, precision)
        share = f", {operations / ours.seconds / peak[precision]:.0%} of the product rate"
        ratio = f"{baseline.seconds / ours.seconds:5.1f}x" * (
            precision == "float32"
        )  # like for like
        print(f"  {precision:8} {ours}  {ratio}{share * bool(operations)}", flush=True)


def race():
    print(f"race to validation MRR {against_pykeen.TARGET_MRR} (target 5x)")
    ours = {side: in_fresh_process(against_pykeen.race, side, 600) for side in PRECISIONS}
    for side, (seconds, mrr) in ours.items():
        print(f"  {side}: MRR {mrr:.3f} after {seconds:.1f} s", flush=True)
    for side in against_pykeen.PYKEEN_SETTINGS:  # given ten times as long as we took in float32
        seconds, mrr = in_fresh_process(
            against_pykeen.race, side, 10 * ours["float32"][0], baseline=True
        )
        bound = "" if mrr >= against_pykeen.TARGET_MRR else "over "
        ratios = ", ".join(f"{bound}{seconds / own:.1f}x {name}" for name, (own, _) in ours.items())
        print(f"  PyKEEN, {side}: MRR {mrr:.3f} after {seconds:.0f} s; {ratios}", flush=True)


def main(names):
    print(environment(torch.device("cpu")))
    peak = {
        each: 2 * 2048**3 / measure(large_product, each, seconds=1).seconds for each in PRECISIONS
    }
    print(
        "matrix products:",
        ", ".join(f"{rate / 1e9:.0f} GFLOP/s in {each}" for each, rate in peak.items()),
    )
    for name in names:
        if name == "race":
            race()
        elif name == "lan-evaluation":
            print(f"{name} (target: under 2 GB)\n  {measure(graph_models.lan_evaluation)}")
        else:
            side_by_side(name, peak)


if __name__ == "__main__":
    main(sys.argv[1:] or [*JOBS, "lan-evaluation", "race"])
