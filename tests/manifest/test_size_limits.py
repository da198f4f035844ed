"""Manifests and templates that would never finish."""

import pytest

from aotc.manifest import sandbox

LOOPS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


@pytest.mark.parametrize("where", ["", "where = 'P0 == 1'"])
def test_a_product_of_a_trillion(project, where):
    params = "".join(f"params.P{n} = {list(range(10))}\n" for n in range(12))
    message = project.kernel(settings=params + where).failure(status=2)
    assert "1,000,000,000,000 combinations; the limit is" in message


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        (LOOPS, "more than 2,000,000 steps"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recurses without end"),
        ('{% include "k.cu.j2" %}', "recurses without end"),
        ("{% set l = [0] %}{% for x in l %}{{ l.append(0) }}{% endfor %}" + LOOPS, "steps"),
        ("{% for a in range(99999) %}{{ 'x' * 9999 }}{% endfor %}", "16 MiB"),
        ("{{ 'x' * 10 ** 12 }}", "16 MiB"),
        ("{{ 'x'|center(10 ** 12) }}", "16 MiB"),
        ("{{ 'x'.ljust(10 ** 12) }}", "16 MiB"),
        ("{% for x in [1]|slice(10 ** 12) %}{% endfor %}", "steps"),
        ("{{ 9 ** (9 ** 9) }}", "too large"),
        (
            "{% set n = namespace(s='x') %}"
            "{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
            "16 MiB",
        ),
    ],
)
def test_a_template_that_runs_away(project, template, reason):
    message = project.kernel(template, file="k.cu.j2").failure(status=2)
    assert message.startswith("k.cu.j2")
    assert reason in message


def test_sources_that_are_too_large_together(project, monkeypatch):
    monkeypatch.setattr("aotc.pipeline.plan.units.MAX_TOTAL_SIZE", 2 << 20)
    project.kernel("{{ N }}{{ ' ' * 2 ** 20 }}", "params.N = [1, 2, 3]", file="k.cu.j2")
    assert "come to more than 2 MiB" in project.failure(status=2)


def test_a_filters_items_count_as_steps(project, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_STEPS", 10_000)
    template = "{% for a in range(99) %}{% set b = range(9999)|sort %}{% endfor %}"
    assert "10,000 steps" in project.kernel(template, file="k.cu.j2").failure(status=2)
