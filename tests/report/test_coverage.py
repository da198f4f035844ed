"""Which GPUs a binary runs on, and with which driver."""

import json

import pytest

import aotc
from aotc.report.coverage import holes
from aotc.report.gpus import GPUS, dotted, parse_driver, parse_gpu
from aotc.runtime.fatbins import fatbins_in
from aotc.runtime.targets import toolkit_of_ptx
from aotc.toolchain.nvidia.installation import find_toolkit
from tests.project import run_bare
from tests.report.conftest import pack
from tests.toolkit import MAJOR

TOOLKIT = dotted(find_toolkit().version)


def fates(path, **options):
    return {c.gpu.name: (c.status, *c.targets) for c in aotc.inspect(path, **options).coverage}


def test_each_generation(fatbin):
    assert fates(fatbin("sm_80 sm_90 sm_120 compute_120")) == {
        "V100": ("none",),
        "T4": ("none",),
        "A100": ("native", "sm_80"),
        "RTX 3090": ("native", "sm_80"),
        "Jetson Orin": ("none",),
        "RTX 4090": ("native", "sm_80"),
        "H100": ("native", "sm_90"),
        "B200": ("none",),
        "B300": ("none",),
        "Jetson Thor": ("none",),
        "RTX 5090": ("native", "sm_120"),
        "DGX Spark": ("native", "sm_120"),
        "later GPUs": ("jit", "compute_120"),
    }


def test_suffixes(fatbin):
    found = fates(fatbin("sm_90a sm_100f compute_90"))
    assert [found[gpu] for gpu in ("A100", "H100", "B300", "RTX 5090")] == [
        ("none",),
        ("native", "sm_90a"),
        ("native", "sm_100f"),
        ("jit", "compute_90"),
    ]


def test_one_machine(fatbin, project):
    path = fatbin("sm_80 sm_90 compute_90")

    def answer(gpu, *driver):
        report = project.inspect(path, "--gpu", gpu, *driver)
        (found,) = report["coverage"]
        assert {row["target"] for row in report["functions"]} == set(found["targets"])
        return found["status"], found["driver"], *found["obstacles"]

    first, before = {12: ("525.60.13", "520"), 13: ("580.65.06", "575")}[MAJOR]
    assert answer("H100", "--driver", first) == ("native", f"{MAJOR}.0")
    assert answer("H100", "--driver", before) == ("none", f"{MAJOR}.0", "the driver is too old")
    older = {12: "12.8", 13: "13.0"}[MAJOR]
    assert answer("B200") == answer("B200", "--driver", TOOLKIT) == ("jit", TOOLKIT)
    assert answer("B200", "--driver", older) == ("none", TOOLKIT, "the driver is too old")
    assert answer("T4") == ("none", None, "no code fits")
    text = project.run("inspect", path, "--gpu", "l4").stdout
    assert f"sm_89 RTX 4090, L4 native CUDA {MAJOR}.0 (R{first[:3]}) sm_80" in " ".join(
        text.split()
    )


def test_compression_and_the_gpu_itself_can_raise_the_driver(project):
    text = (
        b"//\n.version 7.0\n.target sm_70\n.address_size 64\n.entry k()\n{\nret;\n}\n" + b"\n" * 999
    )

    def needs(mode, gpu, **options):
        path = project.write(mode, pack({"compute_70": text}, f"-compress-mode={mode}"))
        (found,) = aotc.inspect(path, gpu=gpu, **options).coverage
        return found.obstacles or found.driver

    assert needs("speed", "V100") == (11, 0)
    assert needs("size", "V100") == (12, 4)
    assert needs("speed", "H100") == (11, 8)
    assert needs("speed", "V100", driver="590") == ("its drivers end at CUDA 13.0 (R580)",)
    assert [toolkit_of_ptx(v) for v in [(7, 8), (8, 5), (8, 8), (9, 0)]] == [
        (11, 8), (12, 5), (12, 9), (13, 0)
    ]  # fmt: skip


def test_the_loader_sees_the_same_targets(zoo):
    files = [*zoo.glob("*.fatbin"), *zoo.glob("*.o"), *zoo.glob("*.a")]
    assert len(files) > 5
    for file in files:
        constant = b"\x50\xed\x55\xba\x01\x00\x10\x00" + b"\x7f" * 64  # as host code may hold
        found = [
            entry.target for each in fatbins_in(constant + file.read_bytes()) for entry in each
        ]
        assert found == [image.target for image in aotc.inspect(file).images], file.name


def test_the_loader_sees_the_same_compression(zoo):
    for file in zoo.glob("*.fatbin"):
        is_zstd = aotc.inspect(file).images[0].compression == "zstd"
        assert next(fatbins_in(file.read_bytes()))[0].is_zstd == is_zstd


def test_a_kernel_that_the_chosen_image_lacks_does_not_run(images, project):
    other = b"//\n.version 8.0\n.target sm_80\n.address_size 64\n.entry other()\n{\nret;\n}\n"
    path = project.write("mixed.fatbin", pack({"sm_90": images["sm_90"], "compute_80": other}))
    (found,) = aotc.inspect(path, gpu="H100").coverage
    assert (found.status, found.native, found.jit, found.missing) == ("partial", 4, 0, 1)
    assert "Cannot run: other." in project.run("inspect", path, "--gpu", "H100").stdout
    assert fates(path, kernels="plain")["H100"] == ("native", "sm_90")


def test_code_that_waits_for_a_link_is_not_counted_beside_linked_code(zoo, images, project):
    unlinked = aotc.inspect(zoo / "relocatable.o")
    assert {c.gpu.name: c.status for c in unlinked.coverage}["H100"] == "native"
    project.run("inspect", zoo / "relocatable.o", "--target", "90", "--extract", ".")
    cubin = next(project.root.glob("*.cubin")).read_bytes()
    both = project.write("both", pack({"sm_90": cubin}) + pack({"sm_80": images["sm_80"]}))
    assert [fates(both)[gpu][0] for gpu in ("A100", "H100")] == ["native", "none"]


def test_the_report_foretells_what_the_loader_does(project, driver_folder):
    gpus = [75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121]
    settings = 'grid = 1\nblock = 32\nshared = 120000\ntargets = "80 90a 100f 120+PTX"'
    project.kernel(settings=settings).build()
    script = """
        import json, pkg
        def runs(device):
            try:
                pkg.k(None, 0, device=device)
            except (pkg.runtime.NoImageError, ValueError):
                return False
            return True
        print(json.dumps([runs(device) for device in pkg.runtime.devices()]))
    """
    machine = {"TEST_DRIVER_GPUS": ",".join(map(str, gpus)), "driver": driver_folder}
    launched = json.loads(run_bare(script, [project.package.parent], **machine))
    assert [aotc.inspect(gpu=gpu).coverage[0].status != "none" for gpu in gpus] == launched
    assert [gpu for gpu, ran in zip(gpus, launched, strict=True) if ran] == [80, 90, 100, 103]


@pytest.mark.parametrize(
    ("targets", "missing"),
    [
        ("sm_80 sm_90 sm_120 compute_120", [100, 103]),
        ("sm_80 sm_90 sm_120 compute_90", []),
        ("sm_75 sm_86 sm_90", [80]),
        ("sm_80 sm_90 sm_100a sm_120", [103]),
        ("sm_90a sm_120a", []),
        ("sm_90", []),
    ],
)
def test_holes(targets, missing):
    assert [gpu.capability for gpu in holes(targets.split())] == missing


NVIDIA_SMI = {
    52: "GeForce GTX TITAN X; GeForce GTX 980 Ti; Quadro M4000",
    61: "TITAN X (Pascal); NVIDIA TITAN Xp; GeForce GTX 1050 Ti; Quadro P2200; GRID P40-2Q",
    70: "V100S; Tesla V100S-PCIE-32GB; Tesla V100-SXM2-16GB; Quadro GV100; GRID V100DX-16Q",
    75: "NVIDIA T4G; Quadro RTX 5000 with Max-Q Design; NVIDIA T400 4GB; NVIDIA GeForce MX550",
    80: "NVIDIA A100-SXM4-40GB MIG 1g.5gb; NVIDIA A800 40GB Active; GRID A100D-80C",
    86: "A5000; NVIDIA RTX A400; NVIDIA A10-24Q; NVIDIA A16; NVIDIA GeForce RTX 2050; "
    "NVIDIA GeForce RTX 3050Ti Laptop GPU; GPU 0: NVIDIA A2 (UUID: GPU-1f2e3d4c-b200-4090-a100)",
    87: "Orin (nvgpu)",
    89: "L20; NVIDIA L2; NVIDIA RTX 4000 SFF Ada Generation; NVIDIA RTX 5000 Ada Gene...; "
    "NVIDIA GeForce RTX 3050 A Laptop GPU; NVIDIA GeForce RTX 4090 D; rtx4070ti",
    90: "NVIDIA GH200 144G HBM3e; NVIDIA H20-3e; NVIDIA H200 NVL",
    103: "NVIDIA B300 SXM6 AC",
    110: "NVIDIA Thor",
    120: "NVIDIA RTX PRO 6000 Blackwell Server Edition; NVIDIA RTX 6000D; "
    "NVIDIA RTX PRO 500 Blackwell Generation Laptop GPU; NVIDIA GeForce RTX 5090 D v2",
    121: "NVIDIA GB10",
}


@pytest.mark.parametrize("capability", NVIDIA_SMI)
def test_gpus_as_nvidia_smi_prints_them(capability):
    names = NVIDIA_SMI[capability].split("; ")
    assert {name: parse_gpu(name).capability for name in names} == dict.fromkeys(names, capability)


def test_a_name_that_is_cut_before_its_generation_is_not_guessed():
    with pytest.raises(aotc.InputError, match="compute_cap"):
        parse_gpu("NVIDIA RTX 6000...")


def test_drivers_as_nvidia_smi_prints_them():
    versions = [
        "610.43.02",
        "616.64",
        "KMD Version: 620.70.06",
        "CUDA UMD Version: 13.5",
        "390.157",
    ]
    assert [*map(parse_driver, versions)] == [(13, 3), (13, 4), (13, 5), (13, 5), (9, 1)]


def test_gpus_and_drivers_as_people_write_them():
    names = ["NVIDIA A100-SXM4-80GB", "Tesla T4", "NVIDIA GeForce RTX 4080 SUPER", "5090", "h100"]
    names += ["NVIDIA H100 80GB HBM3", "sm_90a", "8.9", "107"]
    assert [parse_gpu(name).capability for name in names] == [80, 75, 89, 120, 90, 90, 90, 89, 107]
    names = ["980", "NVIDIA RTX 6000 Ada Generation", "Quadro RTX 6000", "Orin Nano"]
    assert [parse_gpu(name).capability for name in names] == [52, 89, 75, 87]
    versions = ["550.54.14", "R535", "12.4", "CUDA 13", "576.02"]
    assert [*map(parse_driver, versions)] == [(12, 4), (12, 2), (12, 4), (13, 0), (12, 9)]
    with pytest.raises(aotc.InputError, match="Did you mean `RTX 4090`"):
        parse_gpu("RTX 4091")
    for text in ("new", "999"):
        with pytest.raises(aotc.InputError, match="nvidia-smi"):
            parse_driver(text)


@pytest.mark.parametrize("gpu", GPUS, ids=lambda gpu: str(gpu.capability))
def test_a_bare_capability_names_its_gpu(gpu):
    assert parse_gpu(str(gpu.capability)).capability == gpu.capability
