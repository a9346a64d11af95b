"""Layers and losses of a user's own."""

import pickle
import sys
from typing import TYPE_CHECKING
from unittest import mock

import numpy as np
import pytest

import graphc as gc
from graphc import ops
from graphc_compiler.layers.scope import layer
from graphc_compiler.objective import loss, metric, optimizer
from graphc_compiler.objective.schedules import schedule
from graphc_compiler.spec import build_spec
from graphc_compiler.spec.lints import lint
from graphc_compiler.spec.schema.editor import editor_schema
from support.commands import graphc
from support.models import fit, write_blobs
from support.specs import errors_of, spec_of

if TYPE_CHECKING:
    from graphc import Scope, Tensor

PLUGIN = '''
import graphc as gc

@gc.layer("scale")
class Scale:
    """Multiplies by a number."""

    factor: float = gc.option("The number.", minimum=0)

    def forward(self, scope, x):
        return self.factor * x
'''


@pytest.fixture(autouse=True)
def registries(monkeypatch):
    for family in (layer, loss, metric, optimizer, schedule):
        monkeypatch.setattr(family, "kinds", dict(family.kinds))


def test_a_layer_and_a_loss_get_schema_and_gradients():
    @gc.layer("snake")
    class Snake:
        start: float = gc.option("The first slope.", default=1.0, minimum=0)

        def forward(self, scope, x):
            return x * ops.tanh(scope.param("slope", x.shape[-1:], {"full": self.start}))

    @gc.loss("pinball")
    class Pinball:
        quantile: float = gc.option("Which quantile.", default=0.5)

        def forward(self, pair):
            return ops.maximum(-self.quantile * pair.error, (1 - self.quantile) * pair.error)

    x = np.array([[1.0, 2.0]], np.float32)
    model = gc.Model(gc.Input(shape=[2]) >> Snake(0.5, name="mine"))
    value, gradients = model.value_and_grad(x, np.zeros_like(x), loss=Pinball(0.25))
    assert value == pytest.approx(0.75 * np.tanh(0.5) * 1.5)
    np.testing.assert_allclose(gradients["mine"]["slope"], 0.75 * x[0] / 2 / np.cosh(0.5) ** 2, rtol=1e-5)
    assert "snake" in editor_schema()["$defs"]["node"]["properties"]
    assert "`start` must be a number of at least 0" in errors_of("nodes: [input, snake: -1]")[0].message


def test_commands_find_a_layer_through_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "my_layers.py").write_text(PLUGIN)
    (metadata := tmp_path / "my_layers-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-layers\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[graphc.plugins]\nlayers = my_layers\n")
    (spec := tmp_path / "spec.yaml").write_text("nodes: [input: {shape: [3]}, scale: 2]")
    assert graphc("check", spec).status == 1
    monkeypatch.syspath_prepend(tmp_path)
    assert graphc("display", spec, "--json").json["nodes"][1]["options"] == {"factor": 2}
    del sys.modules["my_layers"]


def test_a_built_in_kind_cannot_be_replaced():
    with pytest.raises(ValueError, match="built-in layer"):
        gc.layer("dense")(type("Mine", (), {}))


def test_check_warns_of_parameters_that_no_gradient_reaches():
    @gc.layer("detach")
    class Detach(gc.Layer):
        def forward(self, scope, x):
            return ops.stop_gradient(x)

    (found,) = lint(build_spec(gc.Input() >> gc.Dense(3) >> Detach() >> gc.Dense(1)))
    assert found.message == "no gradient reaches `kernel` and `bias` of `dense_0`"
    assert not lint(spec_of("nodes: [input, dense: {units: 3, frozen: true}, detach, dense: 1]"))


def test_a_model_predicts_and_exports_without_the_code_that_trained_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = write_blobs(tmp_path / "blobs.csv", labels=("no", "yes", "yes"))
    copied = {loss: "binary_cross_entropy", metric: "accuracy", optimizer: "adam", schedule: "cosine"}
    for family, kind in copied.items():
        family("mine")(type("Mine", (family.kinds[kind],), {"__module__": __name__}))
    model = gc.Model(gc.Input("x") >> gc.Dense(1))
    fit(model, data, "kind", loss="mine", metrics=["mine"], optimizer={"mine": 0.1}, schedule="mine", epochs=2)
    model.save("m.safetensors")
    model.export("before.onnx")
    before = graphc("predict", "m.safetensors", data).stdout
    for family in copied:
        del family.kinds["mine"]

    # The bare unit is a logit only because the loss said so, and that survives being saved again and copied.
    pickle.loads(pickle.dumps(gc.load("m.safetensors"))).save("m.safetensors")
    assert graphc("predict", "m.safetensors", data).stdout == before != ""
    assert [graphc(command, "m.safetensors").status for command in ("export", "inspect", "display")] == [0, 0, 0]
    assert (tmp_path / "m.onnx").read_bytes() == (tmp_path / "before.onnx").read_bytes()
    others = ["--set", "train.metrics=[accuracy]", "--json"]
    assert '@graphc.loss("mine")' in graphc("evaluate", "m.safetensors", data, *others).stderr
    others += ["--set", "train.loss=binary_cross_entropy"]
    assert graphc("evaluate", "m.safetensors", data, *others).json["loss"] == model.evaluate(data)["loss"]
    assert "there is no loss `hinj`" in graphc("evaluate", "m.safetensors", data, "--set", "train.loss=hinj").stderr


@pytest.mark.parametrize("version", [1, 2])
def test_an_own_loss_keeps_a_name_that_graphc_took_later(version, tmp_path, monkeypatch):
    data, path = write_blobs(tmp_path / "blobs.csv"), tmp_path / "m.safetensors"
    with mock.patch.dict(loss.kinds), monkeypatch.context() as patch:

        @gc.loss("gaussian")
        class Gaussian:
            width: float = gc.option("Its width.", default=1.0)

            def forward(self, pair):
                return pair.squared_error / self.width

        model = gc.Model(gc.Input("x") >> gc.Dense(1))
        fit(model, data, "a", loss={"gaussian": {"width": 2}}, epochs=1)
        patch.setattr("graphc_runtime.storage.model_file.VERSION", version)
        model.save(path)
    gc.load(path).save(path)
    assert (gc.load(path).predict(data) == model.predict(data)).all()


def test_a_model_whose_layer_is_missing_says_how_to_register_it(tmp_path):
    exec(PLUGIN, {"__name__": "mine"})
    gc.Model(spec_of("nodes: [input: {shape: [3]}, scale: 2]")).save(tmp_path / "m.safetensors")
    del layer.kinds["scale"]
    with pytest.raises(gc.GraphcError, match=r'@graphc\.layer\("scale"\).*`graphc\.plugins` entry point'):
        gc.load(tmp_path / "m.safetensors")


def test_annotations_may_name_what_only_a_type_checker_imports():
    @gc.layer("double")
    class Double:
        def forward(self, scope: Scope, x: Tensor) -> Tensor:
            return 2 * x

    @gc.block
    def twice(x: Tensor) -> Tensor:
        return x >> Double() >> Double()

    assert gc.Model(gc.Input(shape=[1]) >> twice()).predict([[3]]) == 12
