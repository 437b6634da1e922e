"""Measures trimtab on a real Kubernetes control plane, and prints Markdown tables."""

import argparse

from kubernetes_moving import among_300_nodes, beside_the_baseline
from kubernetes_reading import beside_kubectl

from tests.platforms.kubernetes.bed import running_bed

PARTS = ("balancing", "landing", "reading")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(11, 21), help="the cases of balancing")
    parser.add_argument("--moves", type=int, default=120, help="the most moves of landing")
    parser.add_argument("--repeats", type=int, default=5, help="the timings of reading")
    args = parser.parse_args()
    if "balancing" in args.parts:
        with running_bed() as bed:
            beside_the_baseline(bed, args.seeds)
    if "landing" in args.parts:
        with running_bed() as bed:
            among_300_nodes(bed, args.moves)
    if "reading" in args.parts:
        with running_bed() as small, running_bed() as large:
            beside_kubectl(small, large, args.repeats)


if __name__ == "__main__":
    main()
