"""GPUs and drivers, by the names that people know them by."""

from __future__ import annotations

import re
from dataclasses import dataclass

from aotc.errors import InputError, suggest
from aotc.report.occupancy import MULTIPROCESSORS

Version = tuple[int, int]  # of CUDA


@dataclass(frozen=True)
class Gpu:
    capability: int
    generation: str = ""
    models: tuple[str, ...] = ()  # the best known first
    first_driver: Version = (0, 0)

    @property
    def last_driver(self) -> Version | None:
        """The last driver for a generation that NVIDIA has retired or renamed, or None."""
        if self.capability == 101:
            return 12, 9
        return (11, 4) if self.capability < 50 else (13, 0) if self.capability < 75 else None

    @property
    def target(self) -> str:
        return "later" if self is FUTURE else f"sm_{self.capability}"

    @property
    def name(self) -> str:
        return self.models[0] if self.models else self.generation or self.target

    def __str__(self) -> str:
        if self is FUTURE:
            return self.name
        return f"{self.target} ({self.name})" if self.models else self.target


def _gpu(capability: int, generation: str, first_driver: Version, models: str) -> Gpu:
    return Gpu(capability, generation, tuple(models.split(", ")), first_driver)


GPUS = (
    _gpu(35, "Kepler", (5, 0), "K40, K20"),
    _gpu(37, "Kepler", (6, 5), "K80"),
    _gpu(50, "Maxwell", (6, 0), "GTX 750, M10"),
    _gpu(52, "Maxwell", (6, 5), "M40, GTX 980, GTX 970, M60"),
    _gpu(53, "Maxwell", (7, 0), "Jetson Nano"),
    _gpu(60, "Pascal", (8, 0), "P100"),
    _gpu(61, "Pascal", (8, 0), "P40, GTX 1080, GTX 1070, GTX 1060, P4"),
    _gpu(62, "Pascal", (8, 0), "Jetson TX2"),
    _gpu(70, "Volta", (9, 0), "V100, Titan V"),
    _gpu(72, "Volta", (10, 0), "Jetson Xavier"),
    _gpu(75, "Turing", (10, 0), "T4, RTX 2080, RTX 2070, RTX 2060, GTX 1660, GTX 1650, RTX 6000"),
    _gpu(80, "Ampere", (11, 0), "A100, A30, A800"),
    _gpu(
        86, "Ampere", (11, 1), "RTX 3090, A10, A10G, A40, RTX A6000, RTX 3080, RTX 3070, RTX 3060"
    ),
    _gpu(87, "Ampere", (11, 4), "Jetson Orin, Jetson Orin Nano, Jetson Orin NX"),
    _gpu(89, "Ada", (11, 8), "RTX 4090, L4, L40, L40S, RTX 6000 Ada, RTX 4080, RTX 4070, RTX 4060"),
    _gpu(90, "Hopper", (11, 8), "H100, H200, GH200, H20, H800"),
    _gpu(100, "Blackwell", (12, 8), "B200, GB200, B100"),
    _gpu(101, "Blackwell", (12, 8), "Thor under CUDA 12"),
    _gpu(103, "Blackwell", (12, 9), "B300, GB300"),
    _gpu(110, "Blackwell", (13, 0), "Jetson Thor"),
    _gpu(120, "Blackwell", (12, 8), "RTX 5090, RTX PRO 6000, RTX 5080, RTX 5070, RTX 5060"),
    _gpu(121, "Blackwell", (12, 9), "DGX Spark, GB10"),
)
# Stands for future GPUs, which can run only PTX without an `a` or `f` suffix.
FUTURE = Gpu(9990, "later GPUs")

# The first driver branch that supports each CUDA version.
_BRANCHES = {
    (9, 0): 384, (9, 1): 387, (9, 2): 396, (10, 0): 410, (10, 1): 418, (10, 2): 440,
    (11, 0): 450, (11, 1): 455, (11, 2): 460, (11, 3): 465, (11, 4): 470, (11, 5): 495,
    (11, 6): 510, (11, 7): 515, (11, 8): 520,
    (12, 0): 525, (12, 1): 530, (12, 2): 535, (12, 3): 545, (12, 4): 550, (12, 5): 555,
    (12, 6): 560, (12, 7): 565, (12, 8): 570, (12, 9): 575,
    (13, 0): 580, (13, 1): 590, (13, 2): 595, (13, 3): 610, (13, 4): 615, (13, 5): 620,
}  # fmt: skip

# Patterns for the model names that `nvidia-smi` prints. The first match wins, so newer GPUs come
# first: "RTX 6000 Ada" is not Turing's RTX 6000, and "NVIDIA RTX 6000..." may not be.
_MODELS = {
    121: r"gb10|dgx spark",
    120: r"pro \d{3,4}[a-z]?|50[5-9]0|6000 ?d",
    110: r"thor",
    103: r"g?b300",
    100: r"g?b200|b100",
    90: r"g?h200x?|h[18]00(xm|l)?|h20x?",
    89: r"\d{3,4}e? (sff )?ada|40[5-9]0|3050 a|l(2|20|4|40[sg]?)",
    87: r"orin",
    86: r"30[5-9]0|2050|a([1-6]000h?|[45]500|[45]00)|a(10[gm]?|16|2|40)|mx570|[79]0hx",
    80: r"a100[dx]*|a30x?|ax?800d?|pg50[69]",
    75: r"20[6-8]0|16[356]0|(?<!nvidia )rtx [34568]000p?|titan rtx|[345]0hx|mx[45]50"
    r"|t(4g?|10|[456]00e?|550|1[02]00|2000)",
    72: r"xavier",
    70: r"g?v100[sdx]*|titan v",
    62: r"tx2",
    60: r"g?p100",
    61: r"10[5-8]0|gt 10[13]0|titan x ?(p|pascal)|p(4|6|40|[456]00|[56]20|[1-6][02]00)"
    r"|mx(150|2[35]0|3[35]0)",
    53: r"tx1|tegra x1|nano",
    52: r"9([5-8]0|(65|[78]0)m)|gtx titan x|m(4|6|40|60|[2456]000|[345]000m)",
    50: r"(7(45|50)|9[56]0m)|m10|k(620|[12]200)|9[234]0mx|mx1[13]0",
    37: r"k80",
    35: r"k[24]0[cmstx]*|k6000|780",
}


def gpu_with(capability: int) -> Gpu:
    return next((gpu for gpu in GPUS if gpu.capability == capability), Gpu(capability))


def parse_gpu(text: str) -> Gpu:
    """Parse `H100`, `NVIDIA GeForce RTX 4090`, `sm_89`, `8.9` or `89`."""
    if match := re.fullmatch(r"(?:sm_?)?([1-9]\d?)\.?(\d)[af]?", text.strip().lower(), re.ASCII):
        number = int(match[1] + match[2])
        # A bare number such as 980 is a model, unless it is a known compute capability.
        is_known = number in MULTIPROCESSORS or any(gpu.capability == number for gpu in GPUS)
        if is_known or not text.strip().isdecimal():
            return gpu_with(number)
    words = _words(text)
    known = {model: gpu for gpu in GPUS for model in gpu.models}
    for model, gpu in known.items():
        if words.replace(" ", "") == _words(model).replace(" ", ""):
            return gpu
    for capability, pattern in _MODELS.items():
        if re.search(rf"\b({pattern})\b", words):
            return gpu_with(capability)
    remedy = (
        f"{suggest(text, known, 'known ones')} A compute capability works too, "
        "from `nvidia-smi --query-gpu=compute_cap --format=csv`."
    )
    raise InputError("--gpu", f"{text!r} is not a GPU that aotc knows", remedy)


def _words(name: str) -> str:
    """A GPU's name as lower-case words, without the UUID that `nvidia-smi -L` adds."""
    name = re.sub(r"\(uuid.*", "", name.lower())
    name = re.sub(r"(?<=[rg]tx)(?=a?\d)|(?<=\d)(?=ti|super|ada)", " ", name)
    return " ".join(re.findall(r"[a-z\d]+", name))


def parse_driver(text: str) -> Version:
    """Parse `550.54.14`, `R550`, or the CUDA version that a driver supports, such as `12.4`."""
    remedy = "Give one of the two that `nvidia-smi` shows, as in 550.54.14 or 12.4."
    number = re.sub(r"^[a-z ]+version ?: *", "", text.strip().lower())  # drop a pasted label
    if match := re.fullmatch(r"(?:cuda ?)?(\d\d|9)(?:\.(\d\d?))?", number, re.ASCII):
        return int(match[1]), int(match[2] or 0)
    match = re.fullmatch(r"r?(\d{3})(?:\.\d+){0,2}", number, re.ASCII)
    if match is None:
        raise InputError("--driver", f"{text!r} is not a driver's version", remedy)
    branch = int(match[1])
    if not min(_BRANCHES.values()) <= branch < max(_BRANCHES.values()) + 5:
        remedy = "Give the CUDA version that `nvidia-smi` shows, as in 13.0."
        raise InputError("--driver", f"aotc does not know which CUDA R{branch} supports", remedy)
    return max(version for version, first in _BRANCHES.items() if first <= branch)


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def driver_name(version: Version) -> str:
    """A driver's name, as in `CUDA 12.4 (R550)`."""
    branch = f" (R{_BRANCHES[version]})" if version in _BRANCHES else ""
    return f"CUDA {dotted(version)}{branch}"
