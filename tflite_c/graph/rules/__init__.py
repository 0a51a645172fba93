"""Load-time rewrites. A rule is a pattern, a condition and a replacement.

`engine.py` applies rules, and `site.py` is what a rule works with. `speed/` has the rules that add
speed. `floats.py`, `composites.py` and `channel_axis.py` have the replacements that repair a model.
"""

from .engine import Rewritten, Rule, rewrite
from .site import Site
from .speed import speed_rules

__all__ = ["Rewritten", "Rule", "Site", "rewrite", "speed_rules"]
