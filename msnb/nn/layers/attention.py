"""Attention, and the Transformer of Vaswani and others (2017)."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

import copy
from collections.abc import Callable

from msnb import ops
from msnb.core.recording import invoke
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import Numeric, Size
from msnb.ir import dtypes
from msnb.nn.arguments import check_input, count, flag, has_shape, number
from msnb.nn.cell import Cell
from msnb.nn.containers import CellList
from msnb.nn.initializers import initializer, new_parameter
from msnb.nn.layers.activations import Activation, as_activation
from msnb.nn.layers.basic import Dense, Dropout, linear
from msnb.nn.layers.normalization import LayerNorm
from msnb.ops.network.attention import ATTENTION
from msnb.primitives import Tensor


@with_shortcuts
def _by_rows(
    x: Tensor, weight: Tensor, bias: Tensor | None, start: int, stop: int, is_joined: bool
) -> Tensor:
    """The projection that has these rows of the bias and, if that is joined too, of the weight."""
    return linear(x, weight[start:stop] if is_joined else weight, None if bias is None else bias[start:stop])


@with_shortcuts
def _in_heads(x: Tensor, heads: int, features: int) -> Tensor:
    """From (batch, length, features) to (batch, heads, length, a head's features)."""
    return ops.transpose(ops.reshape(x, (*x.shape[:2], heads, features)), (0, 2, 1, 3))


class MultiheadAttention(Cell):
    """Each query takes a mean of the values, weighted by how well it matches their keys; once for each head.

    Inputs are (length, batch, features), or have the batch first, or have no batch.
    True in a mask forbids attending there. A mask of floats is added to the scores.
    """

    def __init__(
        self, embed_dim: int, num_heads: int, dropout: float = 0.0, has_bias: bool = True,
        add_bias_kv: bool = False, add_zero_attn: bool = False, kdim: int | None = None,
        vdim: int | None = None, batch_first: bool = False, dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        self.embed_dim = width = count("embed_dim", embed_dim)
        self.num_heads, self.dropout = count("num_heads", num_heads), number("dropout", dropout, 0, 1)
        if width % num_heads:
            raise ValueError(f"`embed_dim` ({width}) must be divisible by `num_heads` ({num_heads})")
        self.head_dim = width // num_heads
        self.kdim = width if kdim is None else count("kdim", kdim)
        self.vdim = width if vdim is None else count("vdim", vdim)
        self.batch_first = flag("batch_first", batch_first)
        self.add_zero_attn = flag("add_zero_attn", add_zero_attn)
        self.in_proj_weight = None
        if self.kdim == self.vdim == width:
            self.in_proj_weight = new_parameter("in_proj_weight", "xavier_uniform", (3 * width, width), dtype)
        else:
            self.q_proj_weight = new_parameter("q_proj_weight", "xavier_uniform", (width, width), dtype)
            self.k_proj_weight = new_parameter("k_proj_weight", "xavier_uniform", (width, self.kdim), dtype)
            self.v_proj_weight = new_parameter("v_proj_weight", "xavier_uniform", (width, self.vdim), dtype)
        self.in_proj_bias = new_parameter("in_proj_bias", "zeros", (3 * width,), dtype) if has_bias else None
        self.bias_k, self.bias_v = (
            new_parameter(name, "xavier_normal", (1, 1, width), dtype) if add_bias_kv else None
            for name in ("bias_k", "bias_v")
        )
        self.out_proj = Dense(width, width, has_bias=has_bias, dtype=dtype)

    def construct(
        self, query: Tensor, key: Tensor, value: Tensor, key_padding_mask: Tensor | None = None,
        need_weights: bool = True, attn_mask: Tensor | None = None, average_attn_weights: bool = True,
    ) -> tuple[Tensor, ...]:  # fmt: skip
        """The output and, if they are needed, the weights: (batch, queries, keys), or that for each head."""
        check_input(self, query, ranks=(2, 3), size=self.embed_dim)
        check_input(self, key, ranks=(query.ndim,), size=self.kdim)
        check_input(self, value, ranks=(query.ndim,), size=self.vdim)
        has_batch = query.ndim == 3
        q, k, v = (
            self._projected(i, self._swapped(x) if has_batch else x[None])
            for i, x in enumerate((query, key, value))
        )
        mask = self._mask(attn_mask, key_padding_mask, q, k)
        k, v, mask = self._with_extra_keys(k, v, mask)

        heads = [*map(self._heads, (q, k, v))]
        results = ATTENTION(
            *heads, mask, self._dropout(*heads[:2]), scale=self.head_dim**-0.5, gives_weights=need_weights
        )
        mixed = results[0] if need_weights else results
        output = self.out_proj(ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), q.shape))

        output = self._swapped(output) if has_batch else output[0]
        if not need_weights:
            return (output,)
        weights = ops.mean(results[1], 1) if average_attn_weights else results[1]
        return output, weights if has_batch else weights[0]

    def _dropout(self, q: Tensor, k: Tensor) -> Tensor | None:
        """What to multiply the weights by."""
        if not (self.training and self.dropout):
            return None
        return ops.dropout(ops.ones((*q.shape[:3], k.shape[2]), q.dtype), self.dropout)

    def _swapped(self, x: Tensor) -> Tensor:
        """From the caller's layout to ours, which has the batch first, or back."""
        return x if self.batch_first else ops.transpose(x, (1, 0, 2))

    def _projected(self, index: int, x: Tensor) -> Tensor:
        joined = self.in_proj_weight
        weight = getattr(self, f"{'qkv'[index]}_proj_weight") if joined is None else joined
        start, stop = index * self.embed_dim, (index + 1) * self.embed_dim
        return _by_rows(x, weight, self.in_proj_bias, start, stop, joined is not None)

    def _heads(self, x: Tensor) -> Tensor:
        return _in_heads(x, self.num_heads, self.head_dim)

    def _mask(
        self, attn_mask: Tensor | None, key_padding_mask: Tensor | None, q: Tensor, k: Tensor
    ) -> Tensor | None:
        """What to add to the scores, which are (batch, heads, queries, keys); or None."""
        batch, queries, keys = q.shape[0], q.shape[1], k.shape[1]
        mask = None
        if attn_mask is not None:
            shapes = [(queries, keys), (batch * self.num_heads, queries, keys)]
            mask = _to_add("attn_mask", attn_mask, shapes, q.dtype)
            mask = mask if mask.ndim == 2 else ops.reshape(mask, (batch, self.num_heads, queries, keys))
        if key_padding_mask is not None:
            padding = _to_add("key_padding_mask", key_padding_mask, [(batch, keys), (keys,)], q.dtype)
            mask = padding[..., None, None, :] if mask is None else mask + padding[..., None, None, :]
        return mask

    def _with_extra_keys(
        self, k: Tensor, v: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """`add_bias_kv` and `add_zero_attn` each add a key and a value that no mask hides."""
        extras: list[tuple[Numeric, Numeric]] = []
        if self.bias_k is not None and self.bias_v is not None:
            extras.append((self.bias_k, self.bias_v))
        if self.add_zero_attn:
            extras.append((0, 0))
        for extra_key, extra_value in extras:
            place = ops.zeros_like(k[:, :1])
            k, v = ops.concat([k, place + extra_key], 1), ops.concat([v, place + extra_value], 1)
            mask = None if mask is None else ops.pad(mask, (0, 1))
        return k, v, mask

    def extend_repr(self) -> str:
        return self._settings("embed_dim num_heads")


def _to_add(name: str, mask: Tensor, shapes: list[tuple[Size, ...]], dtype: dtypes.DType) -> Tensor:
    if not any(has_shape(mask, shape) for shape in shapes):
        raise ValueError(f"`{name}` must have shape {shapes[0]} or {shapes[1]}, not {mask.shape}")
    if mask.dtype is dtypes.bool_:
        return ops.where(mask, Tensor(float("-inf"), dtype), Tensor(0, dtype))
    if not dtypes.is_float(mask.dtype):
        raise TypeError(f"`{name}` must hold booleans (True hides a key) or floats, not {mask.dtype}")
    return Tensor(mask, dtype)


class _TransformerLayer(Cell):
    """Attention and then two Dense layers. Each part is added to its input, and has a LayerNorm."""

    _attentions: tuple[str, ...]
    self_attn: MultiheadAttention

    def __init__(
        self, d_model: int, nhead: int, dim_feedforward: int = 2048, dropout: float = 0.1,
        activation: Activation = "relu", layer_norm_eps: float = 1e-5, batch_first: bool = False,
        norm_first: bool = False, dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        for name in self._attentions:
            setattr(
                self, name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, dtype=dtype)
            )
        self.dense1 = Dense(d_model, dim_feedforward, dtype=dtype)
        self.dropout = Dropout(p=dropout)
        self.dense2 = Dense(dim_feedforward, d_model, dtype=dtype)
        parts = range(1, len(self._attentions) + 2)
        for part in parts:
            setattr(self, f"norm{part}", LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype))
        for part in parts:
            setattr(self, f"dropout{part}", Dropout(p=dropout))
        self.norm_first = flag("norm_first", norm_first)
        # Here "gelu" is the exact one, unlike `nn.GELU()`.
        self.activation = as_activation(ops.gelu if activation == "gelu" else activation)

    def _residual(self, part: int, x: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
        norm, dropout = getattr(self, f"norm{part}"), getattr(self, f"dropout{part}")
        return x + dropout(compute(norm(x))) if self.norm_first else norm(x + dropout(compute(x)))

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.dense2(self.dropout(invoke(self.activation, self.dense1(x))))


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention and then two Dense layers. Each part is added to its input, and has a LayerNorm."""

    _attentions = ("self_attn",)

    def construct(
        self, src: Tensor, src_mask: Tensor | None = None, src_key_padding_mask: Tensor | None = None
    ) -> Tensor:
        x = self._residual(
            1, src, lambda x: self.self_attn(x, x, x, src_key_padding_mask, False, src_mask)[0]
        )
        return self._residual(2, x, self._feed_forward)


class TransformerDecoderLayer(_TransformerLayer):
    """Attends to its own input, and then to `memory`: what the encoder gave."""

    _attentions = ("self_attn", "multihead_attn")
    multihead_attn: MultiheadAttention

    def construct(
        self, tgt: Tensor, memory: Tensor, tgt_mask: Tensor | None = None, memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None, memory_key_padding_mask: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        def recall(x: Tensor) -> Tensor:
            return self.multihead_attn(x, memory, memory, memory_key_padding_mask, False, memory_mask)[0]

        x = self._residual(
            1, tgt, lambda x: self.self_attn(x, x, x, tgt_key_padding_mask, False, tgt_mask)[0]
        )
        return self._residual(3, self._residual(2, x, recall), self._feed_forward)


class _Stack(Cell):
    def __init__(self, layer: Cell, num_layers: int, norm: Cell | None) -> None:
        super().__init__()
        self.num_layers = count("num_layers", num_layers)
        self.layers = CellList([copy.deepcopy(layer) for _ in range(num_layers)])
        self.norm = norm

    def _through(self, x: Tensor, *args: Tensor | None) -> Tensor:
        for layer in self.layers:
            x = layer(x, *args)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of `encoder_layer`, one after another, and then `norm`."""

    def __init__(self, encoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def construct(
        self, src: Tensor, src_mask: Tensor | None = None, src_key_padding_mask: Tensor | None = None
    ) -> Tensor:
        return self._through(src, src_mask, src_key_padding_mask)


class TransformerDecoder(_Stack):
    """Copies of `decoder_layer`, one after another, and then `norm`. It takes that layer's masks."""

    def __init__(self, decoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def construct(
        self, tgt: Tensor, memory: Tensor, tgt_mask: Tensor | None = None, memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None, memory_key_padding_mask: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self._through(tgt, memory, *masks)


class Transformer(Cell):
    """An encoder and a decoder, each ending in a LayerNorm. Every matrix starts from XavierUniform."""

    def __init__(
        self, d_model: int = 512, nhead: int = 8, num_encoder_layers: int = 6, num_decoder_layers: int = 6,
        dim_feedforward: int = 2048, dropout: float = 0.1, activation: Activation = "relu",
        custom_encoder: Cell | None = None, custom_decoder: Cell | None = None, layer_norm_eps: float = 1e-5,
        batch_first: bool = False, norm_first: bool = False, dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        settings = (
            d_model,
            nhead,
            dim_feedforward,
            dropout,
            activation,
            layer_norm_eps,
            batch_first,
            norm_first,
        )
        first_norm, second_norm = (
            LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype) for _ in range(2)
        )
        if custom_encoder is None:
            custom_encoder = TransformerEncoder(
                TransformerEncoderLayer(*settings, dtype), num_encoder_layers, first_norm
            )
        if custom_decoder is None:
            custom_decoder = TransformerDecoder(
                TransformerDecoderLayer(*settings, dtype), num_decoder_layers, second_norm
            )
        self.encoder, self.decoder = custom_encoder, custom_decoder
        for parameter in self.get_parameters():
            if parameter.ndim > 1:
                parameter.set_data(initializer("xavier_uniform", parameter.shape, parameter.dtype))

    def construct(
        self, src: Tensor, tgt: Tensor, src_mask: Tensor | None = None, tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None, src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None, memory_key_padding_mask: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        memory = self.encoder(src, src_mask, src_key_padding_mask)
        return self.decoder(tgt, memory, tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask)


__all__ = [
    "MultiheadAttention", "Transformer", "TransformerDecoder", "TransformerDecoderLayer",
    "TransformerEncoder", "TransformerEncoderLayer",
]  # fmt: skip
