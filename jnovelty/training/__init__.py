"""Gradient training of the head and the tuned layers. Arrays in, arrays out."""
