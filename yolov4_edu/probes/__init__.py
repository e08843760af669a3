"""Instruments that work on any `nn.Module`."""

from yolov4_edu.probes.cost import count_cost
from yolov4_edu.probes.receptive_field import receptive_fields
from yolov4_edu.probes.shapes import Step, Trace, trace_shapes

__all__ = ["Step", "Trace", "count_cost", "receptive_fields", "trace_shapes"]
