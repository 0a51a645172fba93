"""STABLEHLO_COMPOSITE(x) = its decomposition(x). In its place, the other rules can see into it."""

from ..composites import can_inline, inline_composite
from ..engine import Rule

RULE = Rule("called_composites", ("STABLEHLO_COMPOSITE",), can_inline, inline_composite)
