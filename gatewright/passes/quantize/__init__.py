"""From the float network to the integer IR."""
