"""Times the CUDA path beside PyTorch on one GPU, into docs/results/gpu.csv. Downloads nothing."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "2")

from benchmarks import results
from benchmarks.harness import OURS, Case, Contender, Row, compete
from benchmarks.tasks import LayerTask, Workshop
from sldnet.nets import PAPER_FRAME, Architecture

TOLERANCES = {"fp32": 0.005, "tf32": 0.01, "bf16": 0.05}


def cases(workshop: Workshop, gpu: int, peer_device: str, quick: bool) -> Iterator[Case]:
    """One for each precision, so that a failure costs no other figure."""

    def duels(name: str, task: object, kind: str, **options: object) -> Iterator[Case]:
        # torchvision's deformable convolution has no bf16.
        for precision in ["tf32", "fp32"] if kind == "layer" else ["bf16", "tf32", "fp32"]:
            contenders = [
                Contender(OURS, precision, f"ours.{kind}", {"gpu": gpu}),
                Contender(
                    "PyTorch", precision, f"pytorch.{kind}", options | {"device": peer_device}
                ),
            ]
            seconds, answers = 0.01 if quick else 1, 2 if kind == "step" else 1
            yield Case(
                name, task, contenders, seconds, answers_to_check=answers, tolerances=TOLERANCES
            )
            if quick:
                return

    net = Architecture("pspnet18" if quick else "pspnet50")
    frame = (48, 32) if quick else PAPER_FRAME
    yield from duels(f"step of {net.name}", workshop.step(net, frame), "step", channels_last=True)
    deploy = workshop.deploy(net.backbone, frame, frame)
    yield from duels(f"deploy graph of {net.backbone}", deploy, "graph", channels_last=True)
    for channels in [8] if quick else [128, 256, 512]:
        task = LayerTask(channels, (75, 50), backward=True)
        name = f"layer 1×{channels}×75×50, forward + backward"
        yield from duels(name, task, "layer", deformable=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--gpu", type=int, default=0, metavar="N")
    parser.add_argument(
        "--quick", action="store_true", help="try the machinery: tiny sizes, PyTorch on the CPU"
    )
    args = parser.parse_args()
    peer_device = "cpu" if args.quick else f"cuda:{args.gpu}"
    with tempfile.TemporaryDirectory() as scratch:
        workshop = Workshop(Path(scratch), pretrained=False)
        folder = workshop.folder if args.quick else results.RESULTS
        rows: list[Row] = []
        failures = []
        for case in cases(workshop, args.gpu, peer_device, args.quick):
            try:
                timed = list(compete(case))
            except Exception as error:
                failures.append(f"{case.name}, {case.contenders[0].precision}: {error}")
                continue
            for row in timed:
                del row["peak_mb"], row["libraries_mb"]  # They are the host's.
                rows.append(row | {"device": _name(peer_device)})
            results.save("gpu", rows, folder)
        print(results.table(folder / "gpu.csv") if rows else "")
    if failures:
        sys.exit("\n".join(failures))


def _name(device: str) -> str:
    import torch  # Here, to stay out of our contenders' processes.

    return device if device == "cpu" else torch.cuda.get_device_name(device)


if __name__ == "__main__":
    main()
