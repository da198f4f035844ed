"""Which image of a fatbin a driver takes, and what it asks of the image's memory."""

import ctypes
import struct
from ctypes import byref

import probes

from .api import attempt, cuda, enter_primary_context, fatbin_of, integers, launch, zeros

PTX = """
.version {version}
.target {target}
.address_size 64
.visible .entry which_image(.param .u64 out) {{ {body} ret; }}
"""


def entries_of(fatbin):
    """Each entry's bytes, by its target."""
    entries, at = {}, 16
    while at < len(fatbin):
        kind, header, size = struct.unpack_from("<H2xIQ", fatbin, at)
        architecture, flags = struct.unpack_from("<I8xQ", fatbin, at + 28)
        suffix = "a" if flags & 0x100000 else "f" if flags & 0x200000 else ""
        name = f"{'compute' if kind == 1 else 'sm'}_{architecture}{suffix}"
        entries[name] = fatbin[at : at + header + size]
        at += header + size
    return entries


def fatbin_with(entries):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def ptx(version="7.0", target="sm_75", body=""):
    return PTX.format(version=version, target=target, body=body).encode()


def ptx_entry(version, architecture):
    major, minor = map(int, version.split("."))
    text = ptx(version, f"sm_{architecture}")
    text += bytes(8 - len(text) % 8)
    # The driver crashes unless the header points at ptxas's options, which here are empty.
    fields = 1, 0x101, 80, len(text), 64, minor, major, architecture, 0x11, 72
    return struct.pack("<HHIQ4xIHHI8xQ16xI12x", *fields) + text


def run(image):
    """The status of the first call that fails, or 0; and what the kernel wrote."""
    status, module = attempt("cuModuleLoadData", image)
    if status:
        return f"error {status} from the load", None
    status, function = attempt("cuModuleGetFunction", module, b"which_image")
    if status:
        return f"error {status} from the fetch", None
    out = zeros()
    status = launch(function, out)
    architecture, suffix = integers(out, 2)
    return status, f"{architecture}{chr(suffix or 32)}".strip()


def choices():
    enter_primary_context()
    entries = entries_of(fatbin_of(probes.which_image))
    for names in [
        "sm_80", "sm_100", "compute_100", "sm_80 sm_100", "compute_75", "compute_90a",
        "sm_90 sm_90a", "sm_90a sm_90", "sm_90 compute_90a", "compute_90a sm_90",
        "compute_90 sm_90a", "compute_90 compute_90a", "compute_90a compute_90",
        "compute_75 compute_90", "compute_90 compute_75", "compute_75 sm_80 compute_100",
    ]:  # fmt: skip
        status, chosen = run(fatbin_with(entries[name] for name in names.split()))
        yield names, status
        yield f"ran: the image among {names}", chosen


def unfit_images():
    enter_primary_context()
    entries = entries_of(fatbin_of(probes.which_image))
    too_new = ptx_entry("9.9", 90)
    for name, image in {
        "PTX in a fatbin": fatbin_with([ptx_entry("8.0", 90)]),
        "PTX that is too new": fatbin_with([too_new]),
        "that, before a cubin": fatbin_with([too_new, entries["sm_90"]]),
        "that, after a cubin": fatbin_with([entries["sm_90"], too_new]),
        "that, beside PTX for an older GPU": fatbin_with([too_new, ptx_entry("7.0", 75)]),
        "that, beside a cubin that does not fit": fatbin_with([too_new, entries["sm_80"]]),
        "bare PTX that is too new": ptx("9.9"),
        "bare PTX for a later GPU": ptx("8.7", "sm_100"),
        "bare PTX with an error": ptx(body="frobnicate;"),
        "a fatbin with no entry": fatbin_with([]),
        "no image at all": b"x" * 256,
    }.items():
        yield name, run(image)[0]


def lifetimes():
    enter_primary_context()
    entries, out = entries_of(fatbin_of(probes.which_image)), zeros()
    for target in ("sm_90", "compute_75"):
        for offset in (0, 8, 4, 1):
            image = ctypes.create_string_buffer(bytes(offset) + fatbin_with([entries[target]]))
            status, module = attempt("cuModuleLoadData", byref(image, offset))
            ctypes.memset(image, 0, len(image))
            if not status:
                status, function = attempt("cuModuleGetFunction", module, b"which_image")
            status = status or launch(function, out) or cuda.cuCtxSynchronize()
            yield f"{target} at offset {offset}, erased once loaded", status


SURVEYS = [choices, unfit_images, lifetimes]
