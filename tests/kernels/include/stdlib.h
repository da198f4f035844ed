// cuda.h includes this, but needs nothing from it on the device.
