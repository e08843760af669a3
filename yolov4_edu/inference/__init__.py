"""Using a trained model: NMS, the Detector, and COCO's AP."""

from yolov4_edu.inference.ap import average_precision, coco_scores, match, precision_recall
from yolov4_edu.inference.detector import Detections, Detector
from yolov4_edu.inference.evaluation import Evaluation, evaluate
from yolov4_edu.inference.suppression import nms

__all__ = [
    "Detections", "Detector", "Evaluation", "average_precision", "coco_scores", "evaluate", "match", "nms",
    "precision_recall",
]  # fmt: skip
