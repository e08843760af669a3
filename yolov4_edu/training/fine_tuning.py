"""How fast layers that came trained should learn. It depends on whether they suit the data, so that is measured.

The full rate undoes good weights within a few updates. A gentle rate keeps bad ones bad, and then a run ends below one
from scratch. `docs/results.md` has the runs behind the numbers here.
"""

from dataclasses import replace

from yolov4_edu.data import COCO_CLASSES, Dataset
from yolov4_edu.data.names import match_classes
from yolov4_edu.network import Decoding, Network
from yolov4_edu.training.coverage import coverage
from yolov4_edu.training.losses import make_loss
from yolov4_edu.training.pretrained import find_pretrained, has_trained_heads, trained_rows
from yolov4_edu.training.recipes import DARKNET, RECIPES
from yolov4_edu.training.settings import GENTLE, Settings
from yolov4_edu.training.trial import agreement, backbone_norms, sample_of, try_out

MODERATE = 0.3  # the share of the rate for features that fit the pictures, but have something to learn
GOOD_AP50 = 0.15
NOISE = 0.25  # an `agreement` below this is no reason to change the backbone
LONG_TRAINED = 500_500  # yolov4.cfg's updates, for weights that do not say how many they have had
OUTGROWN = "this run is at least as long as all their training so far"


def with_own_recipe(settings: Settings, model: Network) -> Settings:
    """`settings` with the assignment rule that the model's heads were trained by, unless they name a recipe."""
    if settings.recipe or model.anchor_iou is None or model.spec.decoding.kind != DARKNET.decoding:
        return settings
    return replace(settings, recipe=replace(DARKNET, anchor_iou=model.anchor_iou))


def decoding_for(model: Network, settings: Settings, data: Dataset) -> Decoding:
    """The model's decoding, less any anchor that no head has. yolov4-tiny lists one, for the smallest objects.

    An object that fits that anchor best may get no other, and is then never learnt. Weights that are only to be
    protected score better if they go on ignoring such objects, unless those are most of the labels.
    """
    decoding = model.spec.decoding
    used = sorted({index for scale in decoding.scales for index in scale.mask})
    if len(used) >= len(decoding.anchors):
        return decoding
    if (settings.pretrained_rate or 0) <= GENTLE:
        labels, too_small, unmatched = coverage(data["train"], model.spec, settings.recipe or RECIPES[decoding.kind])
        if 2 * (too_small + unmatched) <= labels:
            return decoding
    scales = tuple(replace(scale, mask=tuple(map(used.index, scale.mask))) for scale in decoding.scales)
    return replace(decoding, anchors=tuple(decoding.anchors[index] for index in used), scales=scales)


def experience(model: Network) -> int:
    """How many mini-batches the backbone has been trained on, or 0 if its file did not say."""
    return max((int(norm.get_buffer("num_batches_tracked")) for norm in backbone_norms(model)), default=0)


def choose_share(model: Network, data: Dataset, settings: Settings) -> tuple[float, str]:
    """The share of the rate that `model`'s trained layers should get on `data`, and the reason."""
    sample = sample_of(data["train"])
    trial = try_out(model, sample)
    heads, score = has_trained_heads(model), f"an AP50 of {trial.ap50:.2f} on some training pictures"
    if heads and trial.ap50 >= GOOD_AP50:
        if agreement(model, sample, make_loss(model, settings)) < NOISE:
            return GENTLE, f"they have {score}, and those do not agree on a change"
        return MODERATE, f"they have {score}, but those agree on how they should change"
    if trial.drift > trial.variety:
        return 1.0, "the pictures differ more from those that they know than from each other"
    if heads:
        return MODERATE, f"they know such pictures, but have only {score}"
    if 2 * sum(label >= 0 for label in match_classes(data.classes, COCO_CLASSES)) > len(data.classes):
        return GENTLE, "they know such pictures, and most classes are COCO's"  # the released files learnt COCO
    return MODERATE, "they know such pictures, but at least half of the classes are not COCO's"


def fitted_to_weights(settings: Settings, model: Network, data: Dataset, updates: int) -> tuple[Settings, list[str]]:
    """`settings` with `pretrained_rate` and `freeze_backbone` decided, and the lines that tell the user how."""
    trained = find_pretrained(model).whole
    names = {parameter: name for name, parameter in model.named_parameters()}
    backbone_trained = all(names[parameter] in trained for parameter in model.backbone.parameters())
    share, freeze, notes = settings.pretrained_rate, settings.freeze_backbone, []
    if freeze and not backbone_trained:
        notes.append("The backbone is frozen as asked, though it has layers that were never trained")
    if not trained or (freeze and share is not None):  # nothing is left for a trial to decide
        return replace(settings, pretrained_rate=1.0 if share is None else share, freeze_backbone=bool(freeze)), notes
    outgrown = 0 < experience(model) <= updates * settings.subdivisions
    chosen, reason = (1.0, OUTGROWN) if outgrown else choose_share(model, data, settings)
    if (
        share is None
        and settings.lr
        and all(trained_rows(head, len(data.classes)).all() for head in model.predictors())
    ):
        share = 1.0  # no fresh head needs a higher rate, so the one that was given is meant for the trained layers
        notes.append(f"The trained layers learn at the rate that was given, {settings.lr:g}")
    elif share is None:
        share = chosen
        notes.append(f"The trained layers learn at {share:g} times the rate, since {reason} (--pretrained-rate)")
    if freeze is None:
        freeze = chosen == GENTLE and backbone_trained and next(model.parameters()).is_cpu
        notes += ["The backbone is frozen, to save time on a CPU; --no-freeze-backbone trains it too"] * freeze
    if not (outgrown or freeze):  # for a later stage to judge by: only training that suits this data counts
        earlier = (experience(model) or LONG_TRAINED) if chosen == GENTLE else 0
        for norm in backbone_norms(model):
            norm.get_buffer("num_batches_tracked").fill_(earlier)
    return replace(settings, pretrained_rate=share, freeze_backbone=freeze), notes
