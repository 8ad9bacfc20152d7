"""Slow, literal, dense versions of every method, written from the formulas alone."""
