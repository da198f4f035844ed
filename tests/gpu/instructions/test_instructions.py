import pytest

from .package import TABLES, output_of

PARTS = sorted({(name, form.since) for name, forms in TABLES.items() for form in forms})


@pytest.mark.parametrize(("table", "since"), PARTS)
def test_instructions(isa, table, since):
    device = isa.runtime.Buffer(1).device
    gpu = since if str(device) == "cpu" else device.capability
    if gpu < since:
        pytest.skip(f"these need sm_{since}")
    forms = [form for form in TABLES[table] if form.since == since]
    faults = list(filter(None, (form.fault(output_of(isa, form), gpu) for form in forms)))
    assert not len(faults), "\n".join([f"{len(faults)} of {len(forms)} forms:", *faults[:10]])
