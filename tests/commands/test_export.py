import subprocess
import sys

import onnx
import pytest

import graphc as gc
from support.commands import graphc
from support.models import LINE, line, write_spec


@pytest.fixture
def model(tmp_path):
    line().save(tmp_path / "line.safetensors")
    return tmp_path / "line.safetensors"


def test_the_file_goes_beside_the_model_and_is_the_same_each_time(model, tmp_path):
    assert graphc("export", model).status == 0
    first = (tmp_path / "line.onnx").read_bytes()
    assert graphc("export", model, "-o", tmp_path / "line.onnx").status == 0
    assert (tmp_path / "line.onnx").read_bytes() == first
    (x,) = onnx.load_from_string(first).graph.input
    assert [size.dim_param or size.dim_value for size in x.type.tensor_type.shape.dim] == ["batch", 2]


def test_no_other_kind_of_file_is_replaced(model, tmp_path):
    (tmp_path / "data.csv").write_text("x\n1\n")
    for path in (tmp_path / "data.csv", model.rename(tmp_path / "misnamed.onnx")):
        before, outcome = path.read_bytes(), graphc("export", tmp_path / "misnamed.onnx", "-o", path)
        assert (outcome.status, path.read_bytes()) == (1, before)
        assert "is not an ONNX file" in outcome.stderr


def test_another_programs_file_is_replaced_only_by_name(model, tmp_path):
    path, theirs = tmp_path / "line.onnx", onnx.ModelProto(ir_version=9, producer_name="pytorch").SerializeToString()
    path.write_bytes(theirs)
    assert (graphc("export", model).status, path.read_bytes()) == (1, theirs)
    assert graphc("export", model, "-o", path).status == 0
    assert graphc("export", model).status == 0


def test_a_spec_must_be_trained_first(tmp_path):
    assert "graphc train" in graphc("export", write_spec(tmp_path, LINE)).stderr


def test_weights_that_are_not_finite_are_refused(tmp_path):
    broken = line()
    broken.params["dense_0"]["bias"][0] = float("nan")
    with pytest.raises(gc.GraphcError, match=r"`dense_0\.bias` holds NaN"):
        broken.export(tmp_path / "line.onnx")


def test_an_output_may_have_its_inputs_name(tmp_path):
    gc.Model(gc.Input("x", shape=[2])).export(tmp_path / "same.onnx")
    onnx.checker.check_model(tmp_path / "same.onnx", full_check=True)


def test_without_the_extra_it_gives_the_command(model):
    script = "import sys; sys.modules['onnx'] = None; from graphc.commands import main; main()"
    outcome = subprocess.run([sys.executable, "-c", script, "export", model], capture_output=True, text=True)
    assert outcome.returncode == 1
    assert outcome.stderr.startswith("error: exporting to ONNX needs the `onnx` package")
    assert "[onnx]" in outcome.stderr
