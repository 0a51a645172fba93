"""Load-time rewrites. A rule is a pattern, a condition and a replacement.

`engine.py` applies rules, `site.py` is what a rule works with, and `speed.py` lists the rules that
add speed. Each other file holds one rule or replacement, and opens with the identity it applies.
"""

from .engine import Rewritten, Rule, rewrite
from .site import Site
from .speed import speed_rules

__all__ = ["Rewritten", "Rule", "Site", "rewrite", "speed_rules"]
