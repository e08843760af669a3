"""Train the flag model of lessons 3 and 4, and write it into the package: python -m tools.flag_model"""

import torch
import torch.nn.functional as F

from yolov4_edu import build, save
from yolov4_edu.course.flag_scenes import CLASSES, FAR, FLAG_MODEL, SIZE, flag_scenes
from yolov4_edu.data import NO_AUGMENT, to_tensor
from yolov4_edu.network import Network
from yolov4_edu.training import DARKNET, Settings, Trainer

ANCHORS = [(side, side) for side in (13, 15, 17, 44, 50, 56, 102, 110, 118)]  # a head for each size of object
# No mosaic and no jitter: both can separate a disc from the flag that decides its class.
SETTINGS = Settings(
    epochs=3,
    lr=0.004,
    pretrained_rate=1.0,
    weight_decay=0.05,
    recipe=DARKNET,
    augment=NO_AUGMENT,
    mixed_precision=False,
)


def pretrain(model: Network, updates: int = 80, batch: int = 8) -> None:
    """Train the network as a classifier first: each fine cell far from the flag must say "sun" or "moon".

    From random weights, a short run on the detection loss alone leaves the two at chance.
    """
    optimiser = torch.optim.Adam(model.parameters(), lr=0.004)
    scenes = flag_scenes()["train"]
    is_sun = (torch.arange(batch) % 2 == 0).float()
    for update in range(updates):
        images = to_tensor([example.read() for example in scenes[update * batch : (update + 1) * batch]])
        head = model(images)[0].unflatten(1, (3, -1))[..., FAR // 8 :]  # (B, A, 5+K, h, w)
        sun_logits = head[:, :, 5] - head[:, :, 6]
        loss = F.binary_cross_entropy_with_logits(sun_logits, is_sun.view(-1, 1, 1, 1).expand_as(sun_logits))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if update % 10 == 9:
            print(f"pretraining {update + 1}/{updates}  loss {loss.item():.3f}")


def main() -> None:
    torch.manual_seed(0)
    model = build("yolov4", CLASSES, anchors=ANCHORS, size=SIZE, width=3 / 32, depth=1 / 8)
    pretrain(model)
    trainer = Trainer(model, flag_scenes(), SETTINGS)
    trainer.fit()
    save(trainer.model.half(), FLAG_MODEL)  # float16 halves the file, and `load` gives float32 again


if __name__ == "__main__":
    main()
