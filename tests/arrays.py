"""Stand-ins for other libraries' arrays, which speak the protocols as those libraries do."""

import ctypes

import numpy as np


class InterfaceArray:
    """Device memory behind `__cuda_array_interface__`."""

    def __init__(
        self, driver, shape=(8,), dtype="f4", *, device=0, offset=0, managed=False, **more
    ):
        dtype = np.dtype(dtype)
        size = int(np.prod(shape)) * dtype.itemsize
        self.address = (
            driver.allocate(4 * size + 64, device, managed=managed) + offset if size else 0
        )
        data = self.address, more.pop("read_only", False)
        self.interface = {"version": 3, "shape": shape, "typestr": dtype.str, "data": data, **more}

    @property
    def __cuda_array_interface__(self):
        return dict(self.interface)


_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DLPackArray:
    """Exports NumPy's own capsules, and claims that they are on a GPU."""

    def __init__(self, array, *, device=(2, 0), legacy=False, code=None, flags=0):
        self.array, self.device, self.legacy = array, device, legacy
        self.code, self.flags = code, flags
        self.address = array.ctypes.data
        self.streams = []

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, **versioned):
        if self.legacy and versioned:
            raise TypeError("unexpected keyword argument 'max_version'")
        assert stream != 0, "DLPack forbids stream 0"
        self.streams.append(stream)
        capsule = self.array.__dlpack__(**versioned)
        if versioned:
            managed = _pointer_of(capsule, b"dltensor_versioned")
            ctypes.c_uint64.from_address(managed + 24).value |= self.flags
            if self.code is not None:
                ctypes.c_uint8.from_address(managed + 32 + 20).value = self.code
        return capsule
