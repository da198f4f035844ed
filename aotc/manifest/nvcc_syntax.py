"""How nvcc reads its arguments: each option's spellings, and the quotes and commas in a value."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator


def _spellings(table: str) -> dict[str, str]:
    """Each entry is `long` or `long:short`. nvcc also takes most long names with one dash."""
    entries = [entry.partition(":") for entry in table.split()]
    return {
        spelling: f"--{long}"
        for long, _, short in entries
        for spelling in (f"--{long}", f"-{short or long}")
    }


# Options that take comma-separated lists.
LISTS = _spellings("""
    define-macro:D undefine-macro:U pre-include:include diag-error diag-suppress diag-warn Werror
    optimization-info:opt-info gpu-code:code options-file:optf
""")
# Comma-separated lists of folders, in which a backslash is not an escape.
FOLDERS = _spellings("include-path:I system-include:isystem")
# Lists that nvcc pastes into another tool's command line, which a shell then splits.
FORWARDED = _spellings("compiler-options:Xcompiler ptxas-options:Xptxas") | {
    name: name for name in ("-Xcudafe", "-Xcicc")
}
_VALUES = _spellings("""
    std maxrregcount fmad ftz prec-div prec-sqrt dopt Ofast-compile:Ofc jump-table-density:jtd
    gpu-architecture:arch generate-code:gencode relocatable-device-code:rdc compiler-bindir:ccbin
    stdlib ftemplate-depth ftemplate-backtrace-limit fmax-errors frandom-seed fdevice-sanitize
    brief-diagnostics:brief-diag device-stack-protector split-compile entries:e apply-controls
""")
_SWITCHES = _spellings("""
    device-debug:G generate-line-info:lineinfo use_fast_math restrict extra-device-vectorization
    disable-warnings:w device-c:dc device-link:dlink dlink-time-opt:dlto lto optix-ir
    expt-relaxed-constexpr extended-lambda expt-extended-lambda allow-unsupported-compiler
    forward-unknown-to-host-compiler forward-unknown-opts no-exceptions:noeh fdevice-syntax-only
    Wreorder Wconversion Wdefault-stream-launch Wmissing-launch-bounds Wext-lambda-captures-this
    Wno-deprecated-declarations keep-device-functions source-in-ptx:src-in-ptx
""")

# These concern only the host's code, or nvcc's own files and processes.
_IRRELEVANT_VALUES = _spellings("""
    optimize:O machine:m x threads:t split-compile-extended time output-file:o keep-dir
    output-directory:odir dependency-output:MF dependency-target-name:MT library:l library-path:L
    cudart cudadevrt default-stream target-directory:target-dir archiver-binary:arbin
    linker-options:Xlinker nvlink-options:Xnvlink archive-options:Xarchive fatbin-options:Xfatbin
    compress-mode host-linker-script:hls static-global-template-stub
    device-entity-has-hidden-visibility
""")
_IRRELEVANT_SWITCHES = _spellings("""
    debug:g profile:pg compile:c device-w:dw shared cubin fatbin ptx keep save-temps verbose:v
    generate-dependencies-with-compile:MD generate-nonsystem-dependencies-with-compile:MMD
    generate-dependency-targets:MP objdir-as-tempdir:objtemp use-local-env jobserver no-compress
    resource-usage:res-usage Wno-deprecated-gpu-targets forward-unknown-to-host-linker
""")

IRRELEVANT = {*_IRRELEVANT_VALUES.values(), *_IRRELEVANT_SWITCHES.values()}
TAKE_A_VALUE = LISTS | FOLDERS | FORWARDED | _VALUES | _IRRELEVANT_VALUES
LONG_NAMES = TAKE_A_VALUE | _SWITCHES | _IRRELEVANT_SWITCHES

_ATTACHED = re.compile(r"(-[DUIlL]|-isystem|-O(?=[\ds]$)|-[mt](?=\d+$))(.+)", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


def option_in(word: str) -> tuple[str, str | None]:
    """The long name, and the value if the word holds one. An unknown word is all name."""
    name, equals, value = word.partition("=")
    if name in LONG_NAMES:
        return LONG_NAMES[name], value if equals else None
    if attached := _ATTACHED.fullmatch(word):
        return LONG_NAMES[attached[1]], attached[2]
    return word, None


def items_of(name: str, value: str) -> list[str]:
    """The items that nvcc passes on for an option's value. Raises ValueError if malformed."""
    if name in FOLDERS:
        folders = _pieces(value, ",", escapes=False)
        return [_unquoted(folder.strip()) for folder in folders]
    if name not in LISTS and name not in FORWARDED:
        return [_unquoted(value.strip())]
    items = [item for piece in _pieces(value, ",") if (item := _ESCAPE.sub(r"\1", piece).strip())]
    if name in FORWARDED:
        return shell_words(" ".join(items))
    if name == "--define-macro":  # nvcc passes it through a second shell, in double quotes
        return [re.sub(r"\\([\\$`])", r"\1", item) for item in items]
    return [_unquoted(item) for item in items]


def shell_words(line: str) -> list[str]:
    """Split a line as a POSIX shell does, without expansion. Raises ValueError if malformed."""
    return shlex.split(line.replace("\\\n", ""))


def file_words(text: str) -> list[str]:
    """Split an options file as nvcc does: undo escapes, then drop the quotes left unescaped."""
    words = (_ESCAPE.sub(r"\1", word) for word in _pieces(text, r"\s"))
    return [re.sub(r'(?s)(\\.)|"', r"\1", word) for word in words]


def _pieces(text: str, separator: str, *, escapes: bool = True) -> Iterator[str]:
    """Split at the separators that are neither escaped nor in double quotes."""
    plain = r'\\.|[^"\\{}]' if escapes else r'[^"{}]'
    piece = re.compile(f'(?:"(?:{plain.format("")})*"|{plain.format(separator)})+', re.DOTALL)
    if stray := re.sub(separator, "", piece.sub("", text)):
        raise ValueError(f"Stray {stray[0]} character")
    return filter(str.strip, piece.findall(text))


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(r"""(["']).*\1""", text) else text
