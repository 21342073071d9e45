"""Boxes, masks, labels and their scores. Like `inspection`, it needs only numpy and Pillow."""
