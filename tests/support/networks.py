"""Small networks written straight in the IR, for testing the back end."""

from graphc_compiler import ir
from graphc_compiler.ir import BATCH, contract, placeholder
from graphc_compiler.ir.recurrence import scan


def data(*shape, dtype="float32", name="x"):
    return placeholder("data", name, (BATCH, *shape), dtype)


def weight(name, *shape):
    return placeholder("weight", name, shape)


def dense(x, units, name):
    return contract("...i,io->...o", x, weight(f"{name}.kernel", x.shape[-1], units)) + weight(f"{name}.bias", units)


def chain(*widths):
    x = data(widths[0])
    for number, units in enumerate(widths[1:]):
        x = ir.tanh(dense(x, units, f"dense_{number}") * 0.3)
    return x


def rectified(*widths):
    x = data(widths[0])
    for number, units in enumerate(widths[1:-1]):
        x = ir.maximum(dense(x, units, f"dense_{number}"), 0)
    return dense(x, widths[-1], "head")


def conv(x, filters, name, stride=1, padding=0):
    x = ir.pad(x, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    windows = ir.window(x, (3, 3), (stride, stride), (1, 1))
    return contract("nhwijc,ijco->nhwo", windows, weight(name, 3, 3, x.shape[-1], filters)) * 0.3


def batch_norm(x):
    centred = x - x.mean((0, 1, 2))
    return centred / ir.sqrt((centred * centred).mean((0, 1, 2)) + 1e-3) * weight("scale", x.shape[-1])


def conv_net(channels):
    x = ir.maximum(batch_norm(conv(data(9, 8, 2), channels, "first", padding=1)), 0)
    x = ir.window(conv(x, channels + 1, "second", stride=2, padding=1), (2, 2), (2, 2), (1, 1)).max((3, 4))
    return dense(x.reshape((BATCH, 4 * (channels + 1))), 3, "head")


def recurrent(reverse, units=10):
    def step(state, slices):
        gates = slices[0] + contract("ni,io->no", state[0], weight("recurrent", units, 2 * units))
        keep = ir.sigmoid(ir.slice_axis(gates, 1, 0, units))
        hidden = keep * state[0] + ir.tanh(ir.slice_axis(gates, 1, units, None))
        return [hidden], [hidden]

    (last,), (every,) = scan(step, [ir.constant(0, (BATCH, units))], [dense(data(5, 3), 2 * units, "gates")], reverse)
    return last + every.mean(1)


def attention():
    x = ir.gather(weight("table", 3, 12), data(7, dtype="int32"))
    query, key, value = (dense(x, 12, name).reshape((BATCH, 7, 3, 4)) for name in "qkv")
    weights = ir.softmax(contract("nqhd,nkhd->nhqk", query, key))
    return x + contract("nhqk,nkhd->nqhd", weights, value).reshape((BATCH, 7, 12))
