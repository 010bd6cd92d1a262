"""`jnovelty export`."""

from pathlib import Path
from typing import Any

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import show, show_json
from jnovelty.core.errors import counted, needed


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@options.model
@options.model_version
@click.option("--int8", is_flag=True, help="Quantize: quicker on a CPU, and nearly as accurate.")
@click.option(
    "--method",
    metavar="NAME",
    help="kernel, maxprob, compmean, euclid or mahdist.  [default: the model's own]",
)
@options.as_json
def export(
    folder: Path, path: Path, version: int | None, int8: bool, method: str | None, as_json: bool
) -> None:
    """Write the model as one ONNX graph, which starts quickly and runs without JAX.

    detect, evaluate, info and serve take DIR as their --model. An earlier export there is replaced.
    """
    needed("onnx", "onnx")
    from jnovelty.export import making
    from jnovelty.store.handle import ModelFolder

    model = ModelFolder(path).open(version)
    making.check(model.state, method, folder)
    report = making.export(model.state, model.detector(method), folder, int8, model.version)
    if as_json:
        show_json(report)
        return
    kind = "int8" if int8 else "float32"
    show(f"Wrote {folder}: {report['method']} in {kind}, {report['bytes'] / 1e6:.0f} MB.")
    show(agreement(report["agreement"]))


def agreement(figures: dict[str, Any]) -> str:
    """Say how far an export agrees with its model."""
    return (
        f"On {counted(figures['texts'], 'text')} of the model's, with words left out, it gives the "
        f"model's prediction for {figures['same_prediction']:.1%}. Scores differ by "
        f"{figures['mean_score_difference']:.1g} on average, and "
        f"{figures['largest_score_difference']:.1g} at most."
    )
