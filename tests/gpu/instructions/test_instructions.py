import pytest

from .package import TABLES, architecture_of, output_of

PARTS = sorted({(name, architecture_of(form)) for name, forms in TABLES.items() for form in forms})


@pytest.mark.parametrize(("table", "architecture"), PARTS)
def test_instructions(isa, table, architecture):
    device, since = isa.runtime.Buffer(1).device, int(architecture.rstrip("a"))
    gpu = since if str(device) == "cpu" else device.capability
    if gpu < since or (gpu > since and architecture.endswith("a")):
        pytest.skip(f"these need sm_{architecture}")
    forms = [form for form in TABLES[table] if architecture_of(form) == architecture]
    faults = list(filter(None, (form.fault(output_of(isa, form), gpu) for form in forms)))
    assert not len(faults), "\n".join([f"{len(faults)} of {len(forms)} forms:", *faults[:10]])
