"""Choosing the loops that work-items share, and reshaping nests to suit a class of device.

A *step* is a parallel loop that is shared. All that lies outside steps is *control*, which one work-item runs.
"""
