"""However a file was saved, the machine code is the clean file's, or the message says why not."""

import pytest

from aotc.binary.fatbin import read_images
from tests.project import HEADER, Project

FILES = {
    "kernels.toml": HEADER + '[kernels.k]\nsource = "src/k.cu.j2"\ninclude_dirs = ["include"]\n',
    "src/k.cu.j2": '// café\n#include "a.h"\n{% include "body.j2" %}\n',
    "src/body.j2": "// café\n__global__ void k(int* x) { *x = a(*x); }\n",
    "src/a.h": "// café\n#include <b.h>\n__device__ int a(int n) {\nassert(n); return b(n); }\n",
    "include/b.h": '// café\n#include "../lib/c.h"\n__device__ int b(int n) { return n + C; }\n',
    "lib/c.h": "// café\n#define C 7\n",
}
FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "latin-1": lambda text: text.encode("latin-1"),
}


def cubin(project):
    project.build("-m", project.root)
    (fatbin,) = project.package.rglob("*.fatbin")
    return next(read_images(fatbin.read_bytes())).unpack()


def save(project, form=str.encode, files=FILES):
    for name, text in files.items():
        project.write(name, form(text))
    return project


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return cubin(save(Project(tmp_path_factory.mktemp("clean"))))


@pytest.mark.parametrize("form", FORMS)
def test_every_file_in_each_form(project, clean, form):
    saved = save(project, FORMS[form]).files(project.root)
    assert cubin(project) == clean
    assert {name: project.files(project.root)[name] for name in saved} == saved
    assert project.compiles() == []
    project.write("lib/c.h", FORMS[form]("#define C 8\n"))
    assert cubin(project) != clean


def test_nvcc_reads_utf_16_headers_too(project):
    files = FILES | {"kernels.toml": FILES["kernels.toml"] + 'compiler = "nvcc"\n'}
    files["lib/c.h"] += "#include <cassert>\n"
    assert cubin(save(project, FORMS["utf-16"], files)) == cubin(save(project, files=files))


def test_spaces_accents_and_backslashes_in_paths(project, clean):
    inner = save(Project(project.root / "Mes Données (2)"))
    inner.write(
        "kernels.toml",
        FILES["kernels.toml"]
        .replace('"src/k.cu.j2"', r"'.\src\k.cu.j2'")
        .replace('"include"', r"'.\include\'"),
    )
    assert cubin(inner) == clean


def test_a_header_that_is_reached_by_way_of_another_folder(project, clean):
    files = FILES | {"include/b.h": FILES["include/b.h"].replace("../lib", "../lib/deep/..")}
    save(project, FORMS["bom"], files | {"lib/deep/unread.h": ""})
    assert cubin(project) == clean


def test_a_header_behind_a_link_is_left_as_it_was(project, clean):
    save(project, FORMS["bom"])
    (project.root / "real").mkdir()
    for name in ("include", "lib"):
        (project.root / name).rename(project.root / "real" / name)
    (project.root / "include").symlink_to("real/include")
    project.write("lib/c.h", "#error `..` leads out of the link's target, not out of the link")
    assert cubin(project) == clean
    assert (project.root / "real/lib/c.h").read_bytes().startswith(b"\xef\xbb\xbf")


def test_errors_keep_their_lines(project):
    save(project, FORMS["cr"], FILES | {"lib/c.h": "// one\n#define C 7\noops\n"})
    assert "lib/c.h:3: error: " in project.failure()


def test_what_cannot_be_read_is_named(project):
    save(project).write("lib/c.h", "#define C 7\n".encode("utf-16-le"))
    assert "lib/c.h: error: holds a NUL byte\n" in project.failure()
    absolute = project.write("d.h", b"// one\r#define C 1\r")
    project.write("lib/c.h", f'#include "{absolute}"\n')
    assert "d.h: error: has a byte order mark, is UTF-16 or ends lines with CR" in project.failure()
