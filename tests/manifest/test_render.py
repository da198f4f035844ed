"""Templates, `aotc render` and `aotc init`."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aotc.manifest.line_marks import with_line_directives
from aotc.manifest.load import load_manifest
from aotc.manifest.render import Renderer
from aotc.manifest.variants import expand
from tests.project import KERNEL

PARAMS = 'params = { T = ["float", "int"], ON = [true, false] }\ndefaults = { T = "int" }'


def test_render_prints_the_source_of_the_variant_that_is_asked_for(project):
    project.kernel("{{ T }} x = {{ ON }};\n", PARAMS, file="k.cu.j2")
    result = project.run("render", "k")
    assert (result.stdout, result.stderr) == ("int x = true;\n", "// k[T=int, ON=True]\n")
    assert project.run("render", "k", "T=float", "ON=false").stdout == "float x = false;\n"
    assert "Choose from: float, int" in project.run("render", "k", "T=char", status=2).stderr
    assert "Did you mean `T`?" in project.run("render", "k", "t=int", status=2).stderr
    assert "T=VALUE" in project.run("render", "k", "T", status=2).stderr
    assert "no kernel `j`" in project.run("render", "j", status=2).stderr


def test_only_templates_are_rendered(project):
    project.kernel("int a[1][1] = {{ T }};", PARAMS)
    assert project.run("render", "k").stdout == "int a[1][1] = {{ T }};"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ TT }}", "`TT` is undefined in k[T=float, ON=True]"),
        ("{% if UNSET %}{% endif %}", "`UNSET` is undefined"),
        ("{{ [UNSET] }}", "`UNSET` is undefined"),
        ("int a[1][2] = {{1, 2}, {3}};", "not valid Jinja"),
        ("{{ 1 // 0 }}", "by zero"),
        ("{{ T.__class__.__mro__ }}", "unsafe"),
        ("{% include 'gone.j2' %}", "no template 'gone.j2'"),
    ],
)
def test_a_faulty_template_gives_its_line(project, text, expected):
    project.kernel(f"// one\n// two\n{text}\n", PARAMS, file="src/k.cu.j2")
    message = project.failure(status=2)
    assert message.startswith("src/k.cu.j2:3: error: ")
    assert expected in message


def reported_lines(text, file):
    """Each line's text, by where a compiler would say that it is."""
    line, found = 0, []
    for content in text.split("\n"):
        line += 1
        if match := re.fullmatch(r'#line (\d+) "(.*)"', content):
            line, file = int(match[1]) - 1, match[2]
        else:
            found.append((content.strip(), file, line))
    return found


PIECES = st.recursive(
    st.sampled_from(
        ["@", "  @", "", "{# a\ncomment #}", "{% set x = 1 %}", "{{ 1 }}@", "{{ m() }}"]
    ),
    lambda inner: st.builds(
        lambda tags, body, dash: (
            "{%" + dash + tags[0] + "%}\n" + "\n".join(body) + "\n{% " + tags[1] + "%}"
        ),
        st.sampled_from(
            [
                ("if true", "endif"),
                ("if false", "endif"),
                ("for i in 'ab'", "endfor"),
                ("filter indent(2)", "endfilter"),
            ]
        ),
        st.lists(inner, max_size=3),
        st.sampled_from(["", "-"]),
    ),
    max_leaves=8,
)


@given(st.lists(PIECES, max_size=4))
def test_every_rendered_line_is_traced_to_its_line_in_the_template(tmp_path_factory, pieces):
    folder = tmp_path_factory.getbasetemp()
    lines = "\n".join(["{% macro m() %}", "@", "{% endmacro %}", *pieces]).split("\n")
    (folder / "t.j2").write_text("\n".join(s.replace("@", f"@{n}") for n, s in enumerate(lines, 1)))
    (folder / "t.toml").write_text('[package]\nname = "p"\n[kernels.k]\nsource = "t.j2"')
    manifest = load_manifest(folder / "t.toml")
    rendered = Renderer(manifest).render(expand(manifest.kernels["k"])[0])
    reported = reported_lines(rendered.located_text, "t.j2")
    assert [text for text, _, _ in reported] == [line.strip() for line in rendered.text.split("\n")]
    for text, file, line in reported:
        if match := re.search(r"@(\d+)", text):
            assert (file, line) == ("t.j2", int(match[1]))


@pytest.mark.parametrize(
    "text", ["#define A \\\nB", "/* a\nb */", 'R"x(a)"\nb)x"', "// a \\\nb", "1'000 /* ' \nb */"]
)
def test_no_directive_goes_where_it_would_change_the_code(text):
    marked = "\n".join(f"\ufdd0t\ufdd1{n}\ufdd2x" for n in (1, 10, 20))
    assert with_line_directives(f"{text}\nc", marked, "t") == f'{text}\n#line 20 "t"\nc'


def test_a_filter_that_sees_the_marks_cannot_change_the_code(project):
    text = "{% set name %}abc{% endset %}\n{% if name == 'abc' %}\nright\n{% endif %}"
    text += "\nlast {{ name | length }}"
    manifest = load_manifest(project.kernel(text, file="k.cu.j2").root)
    rendered = Renderer(manifest).render(expand(manifest.kernels["k"])[0])
    assert re.sub(r"#line.*", "", rendered.located_text).split() == ["right", "last", "3"]


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("latin-1"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
    ],
)
def test_files_as_editors_save_them(project, encode):
    project.kernel("// café\n" + KERNEL).build()
    clean = project.files()
    for name in ("k.cu", "kernels.toml"):
        project.write(name, encode((project.root / name).read_text()))
    project.build()
    assert project.files() == clean


def test_a_byte_at_which_the_compiler_would_silently_stop(project):
    project.kernel(KERNEL.encode() + b"// \xff\n#error")
    assert project.failure(status=2).startswith("k.cu:2: error: holds the byte 0xFF")


def test_init_writes_a_project_that_builds_for_every_gpu(project):
    project.run("init")
    assert project.build()["variants"] == 2
    targets = {image["target"] for image in project.inspect()["images"]}
    assert targets >= {"sm_75", "sm_80", "sm_90", "sm_100", "sm_120", "compute_120"}
    before = project.files(project.root)
    assert "already exists" in project.run("init", status=2).stderr
    assert project.files(project.root) == before


def test_init_finds_the_kernels_in_files(project):
    source = """
        // __global__ void commented_out() {}
        __global__ void declared();
        namespace a { namespace b {
        static __global__ void __launch_bounds__(32) runtime(int* x) { if (x) { *x = 1; } }
        } }
        template <typename T, int N = 2> __global__ void fill(T* x) {}
    """
    project.write("my src/ops.cu", source + KERNEL)
    assert "fill is a template" in project.run("init", "my src/ops.cu", "--name", "ops").stderr
    project.build("--target", "90")
    assert [row["kernel"] for row in project.inspect()["functions"]] == ["runtime_", "k"]
    assert '# entry = "fill<{{ T }}, {{ N }}>"' in (project.root / "kernels.toml").read_text()


def test_booleans_are_cpp_wherever_they_become_text(project):
    project.kernel(
        "{{ B }} {{ [B, 1] | join(',') }} {{ 'is_' ~ B }}", "params.B = true", file="k.j2"
    )
    assert project.run("render", "k").stdout == "true true,1 is_true"
