"""A simulated fraud model that degrades, to see mccmon at work."""

from mccmon.demo.kafka import send_traffic
from mccmon.demo.run import run_demo

__all__ = ["run_demo", "send_traffic"]
