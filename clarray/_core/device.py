"""The array API's device object. Arrays move by themselves, so one object stands for the configured device."""

import enum


class Device(enum.Enum):
    CONFIGURED = "configured"

    def __repr__(self) -> str:
        return "<clarray's configured device>"

    __str__ = __repr__


def check_device(device: object) -> None:
    if device is not None and device is not Device.CONFIGURED:
        raise ValueError(
            f"device must be None or an array's `.device`, not {device!r}: "
            "choose where to compute with clarray.config(device=...), and leave with clarray.asnumpy"
        )
