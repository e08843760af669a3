"""`train`: start a run, or go on with one."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from yolov4_edu.cli.options import Compile, Data, Device, Format, InputSize, Json, locate, note, print_json, read_data
from yolov4_edu.data import Augment, Dataset
from yolov4_edu.errors import require
from yolov4_edu.training import Lambdas, Settings, Trainer, Trick, starting_model, teamwork
from yolov4_edu.training.run_folder import RunFolder
from yolov4_edu.training.start import require_same_layers
from yolov4_edu.tricks import TRICKS, initialise

ARCHITECTURE = {"activation": "backbone_activation", "neck_activation": "neck_activation", "attention": "attention"}


def _setting(text: str, default: object, *flags: str) -> Any:
    """An option that is None unless given, so that a resumed run can tell what the user asked for."""
    return Option(*flags, help=f"{text}  [default: {default}]")


def _changed(settings: Settings, given: Mapping[str, Any]) -> Settings:
    """`settings` with the options that were given."""
    lambdas = {name: given[f"lambda_{name}"] for name in asdict(settings.lambdas) if f"lambda_{name}" in given}
    augment = {name: given[name] for name in asdict(settings.augment) if name in given}
    plain = {name: given[name] for name in asdict(settings) if name in given and name != "recipe"}
    return replace(
        settings, lambdas=replace(settings.lambdas, **lambdas), augment=replace(settings.augment, **augment), **plain
    )


def _tricks(names: list[str]) -> list[Trick]:
    for name in names:
        require(name in TRICKS, f"unknown trick {name!r}; choose from {', '.join(TRICKS)}")
    return [kind() for name, kind in TRICKS.items() if name in names]


def _begin(data: Dataset, out: Path, given: Mapping[str, Any], **options: Any) -> Trainer:
    settings, tricks = _changed(Settings(), given), _tricks(given.get("trick", []))
    model, weights = (locate(given[key]) if key in given else None for key in ("model", "weights"))
    choices = {key: given[key] for key in ("size", "resize", "recipe") if key in given}
    choices |= {field: given[key] for key, field in ARCHITECTURE.items() if key in given}
    if "init" in given:
        choices["initialise"] = partial(initialise, scheme=given["init"], seed=settings.seed)
    network = starting_model(data, model, weights, seed=settings.seed, say=note, **choices)
    if weights and options["device"].type == "cpu" and "freeze_backbone" not in given:
        note("The backbone is frozen, which is the default with --weights on a CPU; --no-freeze-backbone trains it too")
        settings = replace(settings, freeze_backbone=True)
    if weights and "pretrained_rate" not in given:
        note(f"Layers from {weights.name} learn at {settings.pretrained_rate:g} times the rate (--pretrained-rate)")
    return Trainer(network, data, settings, out, tricks=tricks, **options)


def _resume(data: Dataset, out: Path, given: Mapping[str, Any], **options: Any) -> Trainer:
    stored = RunFolder(out).read_state()[1]["extras"]
    tricks = _tricks(given.get("trick") or [name for name, kind in TRICKS.items() if repr(kind()) in stored])
    trainer = Trainer.resume(out, data, epochs=given.get("epochs"), tricks=tricks, **options)
    spec = trainer.model.spec
    if "model" in given:
        require_same_layers(spec, locate(given["model"]), out)
    own = {"size": spec.size, "resize": spec.resize, "recipe": spec.decoding.kind}
    own |= {key: getattr(spec.architecture, field) for key, field in ARCHITECTURE.items()}
    for name, value in given.items():
        asked = spec.input_size(value) if name == "size" else value
        same = own.get(name, asked) == asked and _changed(trainer.settings, {name: value}) == trainer.settings
        require(same, f"{out} was not started with --{name.replace('_', '-')} {value}; only --epochs can change")
    note(f"Resuming after update {trainer.done} of {trainer.plan.updates}")
    return trainer


def _run(trainer: Trainer, folder: RunFolder, as_json: bool) -> None:
    spec, dataset = trainer.model.spec, trainer.data
    where = trainer.device if trainer.team.size == 1 else f"{trainer.team.size} processes ({trainer.device.type})"
    note(
        f"Training on {len(dataset['train'])} images of {dataset.name} at {spec.size}, on {where}: "
        f"the {spec.decoding.kind} recipe, {trainer.settings.epochs} epochs of {trainer.plan.per_epoch} updates"
    )
    try:
        history = trainer.fit(progress=True, say=note if as_json else lambda text: print(text, flush=True))
    except KeyboardInterrupt:
        note("Stopped. The same command with --resume goes on.")
        raise Exit(130) from None
    best = max(reversed(history), key=lambda row: row["AP"])
    if not trainer.team.leads:
        return
    if as_json:
        print_json(best)
    else:
        print(f"{folder.best} is from epoch {best['epoch']}: AP {best['AP']:.3f}, AP50 {best['AP50']:.3f} on val")


def train(
    data: Data,
    out: Annotated[Path, Option(help="The run's folder. An earlier run is never overwritten.")],
    model: Annotated[str | None, Option(help="yolov4, yolov4-tiny, yolov4-nano, or a .cfg file.")] = None,
    weights: Annotated[str | None, Option(help="Start from a checkpoint or a whole or partial .weights file.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out, with its own settings.")] = False,
    format: Format = None,
    size: InputSize = None,
    resize: Annotated[str | None, _setting("stretch or letterbox.", "stretch")] = None,
    recipe: Annotated[str | None, Option(help="darknet or scaled. Trained weights keep their own.")] = None,
    epochs: Annotated[int | None, _setting("Passes over the data.", Settings.epochs)] = None,
    batch: Annotated[int | None, _setting("Images to an update.", Settings.batch)] = None,
    subdivisions: Annotated[int | None, _setting("Passes to an update; saves memory.", Settings.subdivisions)] = None,
    optimiser: Annotated[str | None, _setting("adamw or sgd.", Settings.optimiser)] = None,
    lr: Annotated[float | None, _setting("The peak learning rate.", "by the model's size")] = None,
    pretrained_rate: Annotated[
        float | None, _setting("Its share for trained layers.", Settings.pretrained_rate)
    ] = None,
    weight_decay: Annotated[float | None, _setting("On kernels only.", "by the optimiser")] = None,
    schedule: Annotated[str | None, _setting("cosine, steps, poly or constant.", Settings.schedule)] = None,
    warmup: Annotated[float | None, _setting("The warm-up's share of the run.", Settings.warmup)] = None,
    lambda_coord: Annotated[float | None, _setting("Weight of the squared error.", Lambdas.coord)] = None,
    lambda_iou: Annotated[float | None, _setting("Weight of the IoU loss.", Lambdas.iou)] = None,
    lambda_obj: Annotated[float | None, _setting("Weight of the objectness loss.", Lambdas.obj)] = None,
    lambda_cls: Annotated[float | None, _setting("Weight of the class loss.", Lambdas.cls)] = None,
    box_loss: Annotated[str | None, _setting("iou, giou, diou or ciou.", Settings.box_loss)] = None,
    focal_gamma: Annotated[float | None, _setting("The focal loss's exponent.", Settings.focal_gamma)] = None,
    smoothing: Annotated[float | None, _setting("Label smoothing.", Settings.smoothing)] = None,
    mosaic: Annotated[float | None, _setting("The chance of a mosaic.", Augment.mosaic)] = None,
    flip: Annotated[float | None, _setting("The chance of a mirror image.", Augment.flip)] = None,
    min_visible: Annotated[
        float | None, _setting("The share of a box that a crop must leave.", Augment.min_visible)
    ] = None,
    multi_scale: Annotated[bool | None, _setting("Vary the input size.", "off")] = None,
    freeze_backbone: Annotated[bool | None, _setting("Train only neck and heads.", "with --weights on a CPU")] = None,
    mixed_precision: Annotated[bool | None, _setting("Compute in 16 bits.", "on CUDA")] = None,
    trick: Annotated[list[str] | None, Option(help=f"{', '.join(TRICKS)}; give it again for another.")] = None,
    attention: Annotated[str | None, _setting("sam puts modified SAM before each head.", "none")] = None,
    activation: Annotated[str | None, _setting("The backbone's: mish, leaky, relu, swish...", "the model's")] = None,
    neck_activation: Annotated[str | None, _setting("That of the neck and the heads.", "leaky")] = None,
    init: Annotated[str | None, _setting("Fresh kernels: pytorch, xavier, he or darknet.", "pytorch")] = None,
    seed: Annotated[int | None, _setting("Decides all that is random.", Settings.seed)] = None,
    device: Device = None,
    workers: Annotated[int | None, Option(min=0, help="Loader processes. By default none on a CPU.")] = None,
    compile: Compile = False,
    as_json: Json = False,
) -> None:
    """Train a detector. After each epoch it writes last.safetensors, best.safetensors, metrics.csv and curves.png."""
    given = {name: value for name, value in locals().items() if value is not None}
    with teamwork(device) as chosen:
        folder = RunFolder(out)
        start = _resume if resume and folder.state.exists() else _begin
        if start is _begin:
            lost = f"{out} has no {folder.state.name}; start a new run with --weights {folder.last}"
            require(not (resume and folder.last.exists()), lost)
            folder.require_unused()  # before the data is read, which can take minutes
            if resume:
                note(f"{out} holds no run yet, so this one starts from the beginning")
        dataset = read_data(data, format, needs_val=True)
        _run(start(dataset, out, given, device=chosen, workers=workers, compile=compile), folder, as_json)
