"""Networks at the sizes where special paths begin, through the public interface, against NumPy in float64."""

import sys
from pathlib import Path

import numpy as np
import pytest

import graphc as gc
from fuzz.case import Case
from fuzz.checking import check
from graphc import ops
from graphc.engine import Engine
from graphc_compiler import ir
from graphc_compiler.ir import Function
from graphc_compiler.layers.scope import layer
from graphc_runtime.execution.store import Store
from support import compiled, jobs
from support.cases import ZEN_5, chain_of, perceptron
from support.compiled import assert_close, descent
from support.networks import conv, data, weight


def assert_passes(case):
    outcome = check(case, run=True)
    assert outcome.verdict == "passed", outcome.reason
    return outcome.reached


@pytest.mark.parametrize(
    ("widths", "vectors", "l2"),
    [((784, 4096, 10), "avx512", 2**20), ((1024, 2048, 10), "avx512", 2**20), ((1024, 1024, 10), "avx2", 2**19)],
)
def test_threads_stream_a_large_weight_past_a_few_rows(widths, vectors, l2):
    case = perceptron(widths, 32, rows_to_predict=7, tasks=["predict", "train"], vectors=vectors, l2=l2)
    assert "tile: streamed by threads" in assert_passes(case)


@pytest.mark.parametrize(("width", "rows"), [(30, 512), (11, 1024), (14, 2048), (50, 2048)])
def test_chunks_with_padded_features_do_not_overlap(width, rows):
    case = perceptron((width, 64, 1), rows, between=["batch_norm", "relu"], tasks=["train"], **ZEN_5)
    assert "layout: padded features" in assert_passes(case)


@pytest.mark.parametrize("loss", ["kl_divergence", "hinge", "categorical_hinge", "soft_margin"])
def test_a_batch_with_no_row_limit_takes_one_pass(loss):
    case = perceptron((8, 32, 3), 20_000, loss=loss, batch_size="full", tasks=["gradients", "train"])
    assert "chunk: no row limit" in assert_passes(case)


@pytest.mark.parametrize("rows", [32, 37])
def test_a_layer_that_gives_a_gradient(rows, monkeypatch):
    monkeypatch.setattr(layer, "kinds", dict(layer.kinds))

    @gc.layer("saliency")
    class Saliency(gc.Layer):
        def forward(self, scope, x):
            hidden = ops.tanh(gc.Conv(32, 5, padding="same").forward(scope, x)).reshape((ops.BATCH, 4608))
            y = ops.contract("bi,io->bo", hidden, scope.param("head", (4608, 1), "glorot_uniform"))
            return ops.gradients(y, [x])[0]

    model, generator = gc.Model(gc.Input("x", shape=[12, 12, 16]) >> Saliency()), np.random.default_rng(0)
    x, y = generator.standard_normal((2, rows, 12, 12, 16), np.float32)
    loss, found = model.value_and_grad(x, y, loss="mean_squared_error")

    trace = model.spec.network.trace()
    error = trace.outputs["saliency_0"] - ir.placeholder("data", "y", (ir.BATCH, 12, 12, 16))
    wanted = [(error * error).mean()]
    wanted += ir.gradients(wanted[0], [trace.weights["saliency_0.kernel"].tensor])
    weights = {f"saliency_0.{name}": array for name, array in model.params["saliency_0"].items()}
    values = compiled.interpret(wanted, {"data": {"x": x, "y": y}, "weight": weights})
    assert loss == pytest.approx(values[wanted[0]], rel=1e-5)
    assert_close(found["saliency_0"]["kernel"], values[wanted[1]])


@pytest.mark.parametrize("channels", [1, 3, 16])
def test_sums_over_a_million_pixels(channels):
    x = (0.9 - 0.05 * np.random.default_rng(0).random((1, 1024, 1024, channels))).astype(np.float32)
    source, exact = gc.Input(shape=x.shape[1:]), x.astype(np.float64)
    mean = exact.mean((1, 2))
    assert_close(gc.Model(source >> gc.GlobalAvgPool()).predict(x), mean, tolerance=1e-6)
    standard = (exact - mean) / np.sqrt(exact.var((1, 2)) + 1e-5)
    assert_close(gc.Model(source >> gc.InstanceNorm()).predict(x), standard, tolerance=1e-5)


@pytest.mark.parametrize("density", [1, 0.2])
def test_a_product_of_a_million_terms(density):
    generator = np.random.default_rng(0)
    x = (0.9 * (generator.random((1, 2**20)) < density)).astype(np.float32)
    model = gc.Model(gc.Input(shape=[2**20]) >> gc.Dense(16, kernel_initializer={"full": 0.3}))
    assert_close(model.predict(x), np.full((1, 16), x.sum(dtype=np.float64) * np.float32(0.3)), tolerance=2e-5)


def test_a_kernels_gradient_over_a_million_positions():
    x = np.random.default_rng(0).uniform(0.8, 0.9, (2, 1026, 1026, 1)).astype(np.float32)
    y = conv(data(1026, 1026, 1), 2, "kernel")
    (kernel,) = (each for each in Function({"y": y}).tensors() if getattr(each.op, "role", None) == "weight")
    (gradient,) = ir.gradients((y * y).sum(), [kernel])
    compiled.check(Function(totals={"gradient": gradient}), 2, rows=[2], data={"x": x}, tolerance=2e-6)


@pytest.mark.parametrize("vocabulary", [20, 5000], ids=["dense", "sparse"])
def test_tiny_updates_of_an_embedding_add_up_before_they_are_applied(vocabulary):
    tokens = np.random.default_rng(0).integers(0, 4, (1024, 1), np.int32)
    embedding = gc.Embedding(8, vocab_size=vocabulary, kernel_initializer="ones", name="table")
    model = gc.Model(gc.Input(shape=[1], dtype="int32") >> embedding >> gc.Flatten())
    targets = np.full((1024, 8), 0.9, np.float32)
    options = {"optimizer": gc.SGD(0.001), "batch_size": "full", "steps_per_epoch": 200, "epochs": 1}
    model.fit(tokens, targets, loss="mean_squared_error", progress=False, **options)
    shares = np.bincount(tokens.ravel(), minlength=vocabulary) / len(tokens)
    expected = 0.1 * ((1 - 0.001 * shares * 2 / 8) ** 200 - 1)
    assert_close(model.params["table"]["kernel"][:, 0] - 1.0, expected, tolerance=0.01)


def test_two_tables_that_have_one_gradient_both_descend():
    tables, tokens = [weight(name, 5000, 19) for name in "ab"], data(4, dtype="int32")
    loss = ir.tanh(ir.gather(tables[0], tokens) + ir.gather(tables[1], tokens)).sum()
    steps = zip(tables, ir.gradients(loss, tables), strict=True)
    compiled.check(Function(updates={old: old - ir.learning_rate() * step for old, step in steps}), 9, rows=[9, 9, 2])


def test_over_sixty_stages():
    block = [("conv", {"filters": 8, "padding": "same"}), ("batch_norm", {}), ("tanh", {})]
    assert "schedule: several chunked stages" in assert_passes(chain_of([8, 8, 8], block * 42, 64, tasks=["train"]))


@pytest.mark.parametrize("vectors", ["avx2", "avx512"])
@pytest.mark.parametrize("widths", [(1025, 512, 1), (9, 1089, 512, 1)])
def test_a_sum_of_blocks_and_one_more_term(widths, vectors):
    case = perceptron(widths, 64, data="sparse", tasks=["train"], vectors=vectors, l1=48 * 1024, l2=2**20)
    assert "tile: zeros skipped in blocks" in assert_passes(case)


@pytest.mark.parametrize("vectors", ["avx2", "avx512"])
def test_odd_widths_after_relu(vectors):
    assert_passes(perceptron((126, 13, 139, 89, 10), 64, tasks=["train"], vectors=vectors, l1=48 * 1024, l2=2**20))


def test_adaptive_max_pooling_of_one_row_and_one_channel():
    x = np.random.default_rng(0).standard_normal((1, 28, 28, 1), np.float32)
    spans = [slice(28 * n // 5, -(-28 * (n + 1) // 5)) for n in range(5)]
    expected = [[x[0, rows, columns].max() for columns in spans] for rows in spans]
    found = gc.Model(gc.Input(shape=[28, 28, 1]) >> gc.AdaptiveMaxPool(5)).predict(x)
    assert np.array_equal(found[0, :, :, 0], expected)


def test_a_loop_of_one_step_over_large_weights():
    model = gc.Model(gc.Input(shape=[1, 4]) >> gc.LSTM(700) >> gc.Dense(1))
    x = np.random.default_rng(0).standard_normal((1, 1, 4), np.float32)
    trace = model.spec.network.trace(training=True)
    compiled.check(descent(trace.outputs["dense_0"]), 2, rows=[2], data={"input_0": x.repeat(2, 0)}, threads=2)


@pytest.mark.skipif(sys.platform != "linux", reason="relies on where Linux puts mappings")
def test_code_loads_among_large_arrays(tmp_path):
    code = f"""
os.environ["GRAPHC_CACHE"] = {str(tmp_path)!r}
from support.compiled import check, descent
from support.networks import chain
held = []
for width in range(3, 9):
    held.append(np.zeros(2_500_000_000, np.uint8))
    check(descent(chain(width, 5)), 4)
print("whole")"""
    assert jobs.finish(jobs.start(code)) == "whole"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_dropped_program_leaves_no_memory_behind(tmp_path):
    code = f"""
os.environ["GRAPHC_CACHE"] = {str(tmp_path)!r}
import gc
from support.compiled import check, descent
from support.networks import chain
sizes = []
for width in range(20, 34):
    check(descent(chain(width, width + 1, 3)), 32)
    gc.collect()
    sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE"))
print((sizes[-1] - sizes[3]) / 10)"""
    assert float(jobs.finish(jobs.start(code))) < 2**20


def test_the_gradient_of_a_maximum_of_more_values_than_float32_can_count():
    x, pixels = data(4100, 4100), np.zeros((1, 4100, 4100), np.float32)
    pixels[0, 4099, 4001] = 1
    (gradient,) = ir.gradients(x.max((1, 2)), [x])
    assert np.array_equal(Engine(Function({"dx": gradient}), Store({})).run({"x": pixels}).outputs["dx"], pixels)


@pytest.mark.parametrize("path", sorted((Path(__file__).parent / "found").glob("*.yaml")), ids=lambda path: path.stem)
def test_what_the_fuzzer_has_found(path):
    assert_passes(Case.read(path))


@pytest.mark.parametrize("entries", [3, 3_000_000], ids=["dense", "sparse"])
def test_a_million_values_scattered_to_one_entry(entries):
    total = ir.scatter_add(data(1000), ir.constant(1, (ir.BATCH, 1000), "int32"), entries)
    values = {"x": np.random.default_rng(0).uniform(0.8, 0.9, (1000, 1000)).astype(np.float32)}
    function = Function(totals={"total": ir.slice_axis(total, 0, 0, 3)})
    compiled.check(function, 1000, rows=[1000, 999], data=values, tolerance=1e-6)
