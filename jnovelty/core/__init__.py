"""Rows, settings, errors and notices. It computes with NumPy alone."""
