"""The table of trusted forms, and the repair of all others, against NumPy.

Each entry runs here in one layout. `tests/stress/run.py forms` runs every layout.
"""

import pytest

import tflite_c as tfl
from stress import forms
from support import weighted
from tflite_c.engines.quirks import Operands, Surroundings
from tflite_c.engines.quirks.forms import TRUSTED, form_of


@pytest.mark.parametrize("operator", TRUSTED)
def test_trusted_forms_are_right_as_they_are(operator, engine):
    assert forms.faults(operator, engine, forms.trusted(operator, engine), every=False) == []


@pytest.mark.parametrize("operator", TRUSTED)
def test_other_forms_are_repaired(operator, engine):
    others = forms.untrusted(operator, engine)
    assert others
    assert forms.faults(operator, engine, others[:: len(others) // 25 + 1], every=False) == []


@pytest.mark.parametrize("operator", TRUSTED)
def test_the_sweep_builds_the_forms_that_it_names(operator):
    for form in forms.trusted(operator, "litert")[::5]:
        subgraphs = tfl.Model(next(weighted.cases(operator, form)).model).graph.subgraphs
        main = subgraphs[0]
        it = Operands(Surroundings(subgraphs, None, {}), 0, main.tensors, main.operators[0])
        assert form_of(it) == form.replace("equal", "channel").replace("short", "")


def test_the_sweep_finds_a_form_that_is_wrongly_trusted(run_python):
    run_python(
        """
        from stress import forms
        from support.fault_checks import remove_quirk
        remove_quirk("forms")
        form = "float32 int8 channel zero float32 float32"
        assert forms.faults("DEPTHWISE_CONV_2D", "tflite", [form], every=False)
        """
    )


def test_a_result_that_float32_cannot_stand_for_is_refused(engine):
    case = next(weighted.cases("BATCH_MATMUL", "int8 int8 tensor zero none int32"))
    with pytest.raises(tfl.ModelError, match="Convert the model with other types"):
        tfl.Interpreter(case.model)


def test_todays_exports_need_no_repair(data_dir):
    paths = [*data_dir.glob("exports/*.tflite"), *data_dir.glob("cases/torch_*.tflite")]
    assert paths
    for path in paths:
        assert tfl.Interpreter(path, engine="litert", optimize=False).rewrites == (), path.name
