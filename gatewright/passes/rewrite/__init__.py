"""Passes on the float network that leave fewer and cheaper layers to quantize."""

from gatewright.passes.rewrite.base import NetworkPass, Rewrite
from gatewright.passes.rewrite.fold_centring import FoldCentring
from gatewright.passes.rewrite.fold_pads import FoldPads
from gatewright.passes.rewrite.fold_selections import FoldSelections
from gatewright.passes.rewrite.fold_upsampling import FoldUpsampling
from gatewright.passes.rewrite.fuse import Fuse
from gatewright.passes.rewrite.merge_slices import MergeSlices

__all__ = ["REWRITES", "Rewrite"]

REWRITES: tuple[NetworkPass, ...] = (
    MergeSlices(),
    FoldSelections(),
    Fuse(),
    FoldPads(),
    FoldUpsampling(),
    FoldSelections(),
    FoldCentring(),
    Fuse(),
)
