"""Taking a learner that rests off the GPU, so that another run has the memory, and bringing it back."""

import torch

from yolov4_edu.training.learner import Learner


def move_learner(learner: Learner, device: torch.device) -> None:
    """Move the weights, their average and the optimiser's state to `device`. The gradients are dropped."""
    models = (learner.model, learner.ema.model)
    if all(next(model.parameters()).device.type == device.type for model in models):
        return
    for model in models:
        model.zero_grad()
        model.to(device)
    learner.optimiser.load_state_dict(learner.optimiser.state_dict())  # this puts each state beside its parameter
