"""Running unedited NumPy scripts and notebooks on the device.

Use `python -m clarray.accel script.py`, or `%load_ext clarray.accel` in a notebook.
"""


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext clarray.accel` calls. It also adds the magic `%%clarray_accel_profile`."""
    from clarray.accel import notebook

    notebook.load(shell)


def unload_ipython_extension(shell: object) -> None:
    """What `%unload_ext clarray.accel` calls."""
    from clarray.accel import notebook

    notebook.unload(shell)
