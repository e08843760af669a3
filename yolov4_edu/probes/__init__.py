"""Instruments that work on any `nn.Module`."""

from yolov4_edu.probes.shapes import Step, Trace, trace_shapes

__all__ = ["Step", "Trace", "trace_shapes"]
