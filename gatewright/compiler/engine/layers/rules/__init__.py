"""For each op of the integer IR: it joins the layer before it, becomes a view, or starts layers."""

from gatewright.compiler.engine.layers.rules import movement, pools, products, sums  # noqa: F401  (they register)
