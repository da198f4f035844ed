"""No command loses a user's file: to another kind of file, to a failed run, or to a full disk."""

import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aotc
from aotc.pipeline.plan.traces import read_usage
from aotc.runtime.tuning import results
from tests.project import Project

SETTINGS = """
    params = { T = ["int"], BLOCK = [1, 2] }
    block = "BLOCK"
    grid = 1
    tune = ["BLOCK"]
    tune_key = ["n"]
"""
APP = """
    import sys
    sys.path.insert(0, "build")
    import pkg
    for n in sys.argv[2:]:
        pkg.k(None, int(n), device="cpu")
    sys.exit(int(sys.argv[1]))
"""
RUN = "--", sys.executable, "app.py"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("built"))
    project.kernel("__global__ void k(float* x, int n) {}", SETTINGS, targets=["sm_90", "cpu"])
    project.write("app.py", APP)
    aotc.build(project.root)
    return project.root


@pytest.fixture
def app(project, built):
    shutil.copytree(built, project.root, dirs_exist_ok=True)
    return project


def result(number):
    subject = {"kernel": "k", "device": "GPU", "bucket": {"n": number}, "variant": {"BLOCK": 1}}
    return subject | {"target": "sm_90", "code": "c", "microseconds": 1.5, "samples": 3}


def document(*numbers, **style):
    return json.dumps({"schema": 1, "results": [*map(result, numbers)]}, **style) + "\n"


def buckets(file):
    return sorted({each["bucket"]["n"] for each in results.read(file)})


@pytest.mark.parametrize("file", ["app.py", "kernels.tuning.json", "link.json"])
def test_a_trace_replaces_only_a_trace(app, file):
    app.write("kernels.tuning.json", document(1))
    Path("link.json").symlink_to("app.py")
    before = app.files(app.root)
    said = app.run("trace", "-o", file, "--", "touch", "ran", status=2).stderr
    assert f"{file}: error: exists, and is not a trace" in said
    assert app.files(app.root) == before


def test_a_file_that_the_traced_command_writes_is_kept(app):
    script = f"{sys.executable} app.py 0 1; echo mine > used.json"
    assert "is in used.new.json" in app.run("trace", "--", "sh", "-c", script, status=2).stderr
    assert Path("used.json").read_text() == "mine\n"
    assert "pkg" in json.loads(Path("used.new.json").read_text())["packages"]


def test_a_failed_command_leaves_the_good_trace(app):
    app.write("used.json", "")  # as mktemp leaves it
    app.run("trace", *RUN, 0, 1, 2)
    good = Path("used.json").read_bytes()
    app.write("used.partial.json", "notes")
    assert "partial trace is used.partial2.json" in app.run("trace", *RUN, 3, 1, status=3).stderr
    assert Path("used.json").read_bytes() == good
    assert Path("used.partial.json").read_text() == "notes"
    assert json.loads(Path("used.partial2.json").read_text())["status"] == 3


def test_a_failed_command_leaves_the_good_results(app):
    app.run("tune", *RUN, 0, 1)
    good = Path("kernels.tuning.json").read_bytes()
    said = app.run("tune", "--again", *RUN, 3, 1, 2, status=3).stderr
    assert "`aotc tune --merge kernels.tuning.partial.json`" in said
    assert Path("kernels.tuning.json").read_bytes() == good
    assert buckets("kernels.tuning.partial.json") == [1, 2]
    app.run("tune", *RUN, 143, 4, status=143)  # a server that was stopped
    assert buckets("kernels.tuning.json") == [1, 4]


def test_another_packages_measurements_are_kept(app):
    app.write("other.toml", Path("kernels.toml").read_text().replace('"pkg"', '"other"'))
    assert "other.tuning.pkg.json" in app.run("tune", "-m", "other.toml", *RUN, 0, 8).stderr
    assert buckets("other.tuning.pkg.json") == [8]


def test_an_extracted_image_replaces_only_an_image(app):
    for _ in range(2):
        app.run("inspect", "--extract", "out")
    (file,) = Path("out").iterdir()
    file.write_text("notes")
    assert "is not a cubin file" in app.run("inspect", "--extract", "out", status=2).stderr
    assert file.read_text() == "notes"


def test_a_profile_replaces_only_a_profile(app, fresh_import):
    timings = fresh_import(app.root / "build", "pkg").runtime.profile()
    for _ in range(2):
        timings.chrome_trace("profile.json")
    with pytest.raises(FileExistsError, match="not a Chrome trace"):
        timings.chrome_trace("app.py")
    assert "import pkg" in Path("app.py").read_text()


@pytest.mark.parametrize(
    ("name", "module"),
    [("pkg", "pkg.py"), ("pkg", "pkg.abi3.so"), ("lib.pkg", "lib/pkg.py"), ("lib.pkg", "lib.py")],
)
def test_a_package_may_not_hide_a_module(project, name, module):
    manifest = project.kernel().root / "kernels.toml"
    manifest.write_text(manifest.read_text().replace('"pkg"', f'"{name}"'))
    project.write(f"build/{module}", "")
    assert f"build/{module}: error: has the import name of" in project.failure(status=2)
    assert list(project.files(project.root / "build")) == [module]


def test_a_module_that_appears_beside_a_finished_package_is_noticed(project):
    project.write("build/pkg.pyi", ""), project.write("build/pkg.old.py", "")
    project.kernel().build()
    project.write("build/pkg.py", "")
    assert "has the import name of" in project.failure(status=2)


STYLES = st.fixed_dictionaries(
    {"indent": st.sampled_from([None, 0, 2]), "sort_keys": st.booleans()}
)


@given(st.lists(STYLES, min_size=1, max_size=4), st.sampled_from([",\n", "\n", ", "]))
def test_a_merge_reads_every_result_however_it_is_laid_out(styles, comma):
    every = [result(number) for number in range(len(styles))]
    listed = comma.join(json.dumps(each, **s) for each, s in zip(every, styles, strict=True))
    assert results.parse_merged(f'{{"schema": 1, "results": [\n{listed}\n]}}') == every


@pytest.mark.parametrize("style", [{"indent": 1}, {"indent": 2, "sort_keys": True}, {}])
@pytest.mark.parametrize("markers", [[], ["--diff3"]])
def test_a_merge_keeps_both_sides_of_a_conflict(app, style, markers):
    for file, numbers in {"kernels.tuning.json": (1, 2), "base": (1, 8), "theirs": (1, 4)}.items():
        app.write(file, document(*numbers, **style))
    git = subprocess.run(["git", "merge-file", *markers, "kernels.tuning.json", "base", "theirs"])
    assert git.returncode == 1
    app.run("tune", "--merge", "kernels.tuning.json")
    assert buckets("kernels.tuning.json") == [1, 2, 4]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'{{"schema": 2, "results": [\n{json.dumps(result(1))}\n]}}', "newer aotc"),
        (f'{{"schema": 1, "results": [\n{json.dumps(result(1))},\n{{\n"kernel": "k", ', "not JSON"),
    ],
)
def test_a_merge_passes_over_nothing(text, cause):
    with pytest.raises(ValueError, match=cause):
        results.parse_merged(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reformatted_files_mean_the_same(app, encoding):
    def reformatted(text):
        text = json.dumps(json.loads(text), indent=4, sort_keys=True)
        return text.replace("\n", "\r\n").encode(encoding)

    app.write("theirs.json", reformatted(document(1, 2)))
    app.run("tune", "--merge", "theirs.json")
    assert buckets("theirs.json") == buckets("kernels.tuning.json") == [1, 2]

    app.write("report.json", reformatted(json.dumps(app.inspect())))
    changes = aotc.diff("report.json", "build", fail_on="any")
    assert (changes.compared, changes.regressions, changes.added) == (2, 0, [])

    app.run("trace", *RUN, 0, 1)
    trace = Path("used.json")
    usage = read_usage({trace: trace.read_bytes()}, "pkg")
    assert read_usage({trace: reformatted(trace.read_text())}, "pkg") == usage


def run_with_room(size, *arguments, stdout=subprocess.PIPE, **environment):
    """aotc, where no file can grow beyond that size."""
    return subprocess.run(
        [sys.executable, "-B", "-m", "aotc", *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, -1)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | environment,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
    )


WITH_ROOM = "--", "sh", "-c", f"ulimit -f unlimited; {sys.executable} app.py 0 1"
DRY = "import sys; sys.path.append('build'); import pkg; pkg.k(None, 1, device=0)"


@pytest.mark.parametrize(
    ("size", "arguments", "said"),
    [
        (100, ("trace", *WITH_ROOM), "used.json: error: cannot be written"),
        (
            2000,
            ("trace", "--dry", *RUN[:2], "-c", DRY),
            "did not take all",
        ),
        (0, ("trace", *RUN, 0, 1), "the temporary folder: error"),
        (100, ("tune", "--merge", "theirs.json"), "kernels.tuning.json: error: cannot be written"),
        (300, ("tune", *WITH_ROOM), "kernels.tuning.json: error: cannot be written"),
        (100, ("inspect", "--extract", "."), ".cubin: error: cannot be written"),
    ],
)
def test_a_full_disk_is_an_error_and_changes_nothing(app, size, arguments, said):
    app.write("used.json", '{"schema": 1, "status": 0, "packages": {}}')
    app.write("kernels.tuning.json", document(1)), app.write("theirs.json", document(2))
    before = app.files(app.root)
    done = run_with_room(size, *arguments)
    assert done.returncode
    assert said in done.stderr
    assert "Traceback" not in done.stderr
    assert app.files(app.root) == before


def test_init_leaves_nothing_on_a_full_disk(project):
    assert "cannot be written" in run_with_room(20, "init").stderr
    assert list(project.root.iterdir()) == []


@pytest.mark.parametrize("arguments", ["inspect --json", "cache", "--help", "build --oops --json"])
def test_a_full_stdout_is_an_error(app, arguments):
    with open("/dev/full", "w") as full:
        done = run_with_room(-1, *arguments.split(), stdout=full)
    assert done.returncode == 1
    assert done.stderr.startswith("stdout: error: cannot be written: No space left on device\n")
    assert done.stderr.count("\n") == 2


def test_output_that_is_cut_short_is_an_error_when_unbuffered(project):
    with open("schema.json", "w") as file:
        done = run_with_room(100, "schema", stdout=file, PYTHONUNBUFFERED="1")
    assert (done.returncode, done.stderr[:13]) == (1, "stdout: error")
