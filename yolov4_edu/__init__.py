"""A small YOLOv4 that is provably darknet's, and a course that takes it apart."""

from yolov4_edu.checkpoint import NANO, load, save
from yolov4_edu.errors import InputError
from yolov4_edu.inference import Detections, Detector
from yolov4_edu.network import build

__all__ = ["NANO", "Detections", "Detector", "InputError", "build", "load", "save"]
