"""Selecting, sorting, and the views of a report."""

import html.parser
import re
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import aotc
from aotc.report.views.markdown import as_markdown
from aotc.report.views.sheet import Sheet
from aotc.report.views.terminal import as_lines
from aotc.wording import printable

HOSTILE = "<img src=x>|`a` *b* [red]c[/red] [d](e) &amp; \x1b[2J\u202e\n# f"
EVERYTHING = [
    f"--show={name}" for name in "summary kernels occupancy coverage sizes images".split()
]


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.texts.append(text)


def rendered(markdown):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"kernels": "plain"}, 3),
        ({"kernels": "ops::tiled"}, 6),
        ({"kernels": "tiled<d*>"}, 3),
        ({"kernels": "_Z5localPfi"}, 3),
        ({"kernels": ["plain", "local"], "targets": "8.0"}, 2),
        ({"targets": ["90+PTX"]}, 8),
        ({"top": 5}, 5),
    ],
)
def test_a_selection_still_adds_up(zoo, options, count):
    report = aotc.inspect(zoo / "zoo.o", **options)
    assert len(report.functions) == count
    for parts in (report.by_target, report.by_kernel):
        assert sum(part.size for part in parts) == report.size


def test_a_kernels_size_is_that_of_its_sections(zoo):
    report = aotc.inspect(zoo / "zoo.cubin")
    assert all(row.size < row.stored_size < row.size + 1500 for row in report.functions)


def test_variants_are_selected_by_name(examples):
    def names(pattern):
        return {row.name for row in aotc.inspect(examples, kernels=pattern).functions}

    assert names("sum[T=double]") == {"sum[T=double]"}
    assert names("matmul") == {"matmul[TILE=4]", "matmul[TILE=2]"}
    assert names("axpy*__half*128") == {"axpy[T=__half, BLOCK=128]"}


@pytest.mark.parametrize("column", "regs shared stack spills size block occupancy".split())
def test_sorting_puts_the_worst_first_and_ptx_last(examples, zoo, column):
    def values(**options):
        path = zoo / "zoo.o" if column == "stack" else examples
        rows = aotc.inspect(path, sort=column, **options).functions
        if column == "occupancy":
            return [row.occupancy and -row.occupancy.percent for row in rows]
        return [getattr(row, {"regs": "registers"}.get(column, column)) for row in rows]

    known = sorted(value for value in values() if value is not None)
    unknown = [None] * values().count(None)
    assert (values(), values(reverse=True)) == (known[::-1] + unknown, known + unknown)


def test_sorting_by_name(examples):
    def first(column):
        (row,) = aotc.inspect(examples, sort=column, reverse=True, top=1).functions
        return row

    assert (first("kernel").kernel, first("target").target) == ("transpose", "compute_120")
    assert first("variant").name == "axpy[T=float, BLOCK=256]"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--kernel plian", "Did you mean `plain`?"),
        ("--target 75", "The targets are: sm_80, sm_90, compute_90."),
        ("--target hopper", "is not a target"),
        ("--sort register", "Did you mean `registers`?"),
        ("--block 2048", "Pass 1 to 1024 threads."),
        ("--top 0", "Pass a number above 0."),
        ("--html --sass", "Pass only one of --html and --sass."),
    ],
)
def test_wrong_options(zoo, project, options, message):
    assert message in project.run("inspect", zoo / "zoo.o", *options.split(), status=2).stderr


def test_every_section_fits_80_columns_and_loses_nothing(examples, zoo, project, monkeypatch):
    for path in (examples, zoo / "libzoo.a"):
        monkeypatch.setenv("COLUMNS", "9999")
        wide = project.run("inspect", path, *EVERYTHING).stdout
        monkeypatch.setenv("COLUMNS", "80")
        narrow = project.run("inspect", path, *EVERYTHING).stdout
        assert max(map(len, narrow.splitlines())) <= 80 < max(map(len, wide.splitlines()))
        assert sorted(re.findall(r"\d", narrow)) == sorted(re.findall(r"\d", wide))


def test_a_large_library_opens_on_a_summary(project):
    entries = "".join(f".entry k{number}()\n{{\nret;\n}}\n" for number in range(3000))
    project.write("many.ptx", f".version 8.0\n.target sm_80\n{entries}")

    def lines(*options):
        return project.run("inspect", "many.ptx", *options).stdout.splitlines()

    assert len(lines()) < 35
    assert "many.ptx: 3,000 kernels in 1 image" in lines()[-1]
    assert len(lines("--show", "kernels")) == 3002
    assert len(lines("--sort", "kernel")) > 3000
    markdown = "\n".join(lines("--show", "kernels", "--markdown"))
    assert len(markdown) < 65_536
    assert f"And {3000 - markdown.count('`k'):,} more" in markdown


def test_markdown_and_html_have_the_tables_figures(examples, project):
    def output(*view):
        return project.run("inspect", examples, "--kernel", "matmul[TILE=4]", *view).stdout

    cells = output("--show", "kernels").split("─\n")[1].split()[2:]
    for page in (rendered(output("--markdown")), Page(output("--html"))):
        words = [word for word in " ".join(page.texts).split() if word not in ("matmul", "TILE=4")]
        assert " ".join(cells) in " ".join(words)
        assert "fewer registers gives" in " ".join(words)


def test_the_page_stands_alone(examples, project):
    text = project.run("inspect", examples, "--html").stdout
    page = Page(text)
    assert not page.attributes & {"src", "href"}
    assert not page.tags & {"script", "link"}
    assert "url(" not in text
    assert {"Coverage", "Size", "Occupancy curves", "H100", "JIT from PTX"} <= set(page.texts)


def test_names_stay_text_in_every_view(images, project):
    cubin = images["sm_90"].replace(b"plain\0", b"<b>\x1b|\0")
    name = f"{HOSTILE.replace('/', '')}.whl"
    with zipfile.ZipFile(name, "w") as wheel:
        wheel.writestr(HOSTILE, cubin)
    project.write("plain.cubin", images["sm_90"])
    for command, names in (
        (["inspect", name, *EVERYTHING], [r"<b>\x1b|", printable(HOSTILE)]),
        (["diff", "plain.cubin", name], [r"<b>\x1b|", printable(name)]),
    ):
        table, markdown, page = (
            project.run(*command, *view).stdout for view in ([], ["--markdown"], ["--html"])
        )
        assert all(text.replace("\n", "").isprintable() for text in (table, markdown, page))
        assert all(name in table for name in names)
        for parsed in (rendered(markdown), Page(page)):
            assert not parsed.tags & {"img", "b", "a", "em"}
            assert all(any(name in text for text in parsed.texts) for name in names)
    assert project.inspect(name)["functions"][0]["kernel"] == "<b>\x1b|"


TEXTS = st.text("a1 \\`*_|<>[]()!&#~-.:\n\x1bé", min_size=1, max_size=12).filter(
    lambda text: text == text.strip()
)


@given(TEXTS, TEXTS)
def test_any_text_survives_markdown(name, text):
    page = rendered(as_markdown([Sheet("T", ("n", "t"), "nt", [(name, text)], [f"x{text}"])]))
    cells = [cell for cell in page.texts if cell.strip()]
    assert cells == ["T", "n", "t", printable(name), printable(text), f"x{printable(text)}"]


@given(st.lists(st.tuples(*[st.text("ab ", max_size=120)] * 2), min_size=1), st.integers(40, 120))
def test_any_table_fits_its_width(rows, width):
    sheet = Sheet("", ("N", "T", "F"), "ntf", [(name, text, "1") for name, text in rows])
    lines = list(as_lines([sheet], width))
    assert max(map(len, lines)) <= width
    assert "".join(lines).count("1") == len(rows)


@pytest.mark.parametrize("view", [[], ["--markdown"]])
def test_names_of_thousands_of_characters_stay_readable_and_apart(project, view):
    arguments = ", ".join(f"a::b::Tuple<a::b::Layout<{n}>, a::b::Layout<{n}>>" for n in range(50))
    uses = (
        f"template __global__ void k<a::b::Tuple<{arguments}, a::b::Tuple<{last}>>>(int);"
        for last in ("int", "char")
    )
    project.module(
        "namespace a::b { template <class...> struct Tuple {}; template <int> struct Layout {}; }\n"
        f"template <class T> __global__ void k(int n) {{}}\n"
        f"{''.join(uses)}\n"
        f"__global__ void {'long' * 500}() {{}}"
    ).build()
    (fatbin,) = project.package.rglob("*.fatbin")
    text = project.run("inspect", fatbin, "--show=kernels", *view).stdout.replace("\\", "")
    assert max(map(len, text.splitlines())) < 200
    assert len(set(re.findall(r"Tuple(?:<|&lt;)…\S+ #(\w{8})", text))) == 2
    assert "longlon…" in text
    assert "Long names are shortened" in text
    assert min(len(each["kernel"]) for each in project.inspect(fatbin)["functions"]) >= 2000
