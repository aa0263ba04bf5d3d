"""Genes of a type that change with its neighbors. ``docs/microenvironment.md`` describes both methods."""

from .count_test import REQUIREMENT, count_test
from .elastic_net import elastic_net_screen

__all__ = ["REQUIREMENT", "count_test", "elastic_net_screen"]
