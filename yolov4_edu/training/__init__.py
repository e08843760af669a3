"""Teaching a network: anchors, assignment, the loss, the schedule and the trainer."""

from yolov4_edu.training.anchors import box_sizes, kmeans_anchors, mean_best_iou
from yolov4_edu.training.assignment import Assignment, assign, ignored_slots
from yolov4_edu.training.learner import Learner, Trick
from yolov4_edu.training.loss import Lambdas, Terms, YoloLoss
from yolov4_edu.training.recipes import DARKNET, RECIPES, SCALED, Recipe
from yolov4_edu.training.schedule import Schedule
from yolov4_edu.training.settings import Settings
from yolov4_edu.training.start import starting_model
from yolov4_edu.training.team import teamwork
from yolov4_edu.training.trainer import Trainer

__all__ = [
    "DARKNET", "RECIPES", "SCALED", "Assignment", "Lambdas", "Learner", "Recipe", "Schedule", "Settings", "Terms",
    "Trainer", "Trick", "YoloLoss", "assign", "box_sizes", "ignored_slots", "kmeans_anchors", "mean_best_iou",
    "starting_model", "teamwork",
]  # fmt: skip
