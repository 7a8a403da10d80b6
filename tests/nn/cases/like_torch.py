"""`mint.nn`, `mint.optim` and `experimental.optim`. MindSpore runs most of them only on Ascend."""

from nn.described import Case, Library, named

nn, mint, optim = Library("mint.nn"), Library("mint.optim"), Library("experimental.optim")
Tensor, params = named("Tensor"), named("params")
x, chances, fixed = named("x"), named("chances"), named("fixed")

ROWS, SIGNAL, IMAGE, VOLUME = [4 * x(2, 4)], [x(1, 2, 6)], [x(1, 2, 4, 3)], [x(1, 2, 4, 3, 2)]


def same(layer, inputs, **settings):
    return Case(layer, inputs, torch=layer, **settings)


def stepping(optimizer, in_torch=None):
    return same(nn.Linear(3, 2), [x(4, 3)], optimizer=optimizer, torch_optimizer=in_torch or optimizer)


def by_name(*cases):
    records = {}
    for case in cases:
        records.setdefault(str(case.optimizer or case.layer).partition("(")[0], []).append(case)
    return records


RECORDS = by_name(
    same(nn.ELU(0.5), ROWS),
    same(nn.GELU(), ROWS),
    same(nn.GLU(0), ROWS),
    same(nn.Hardtanh(-2.0, 3.0), ROWS),
    same(nn.ReLU6(), [8 * x(2, 4)]),
    same(nn.SiLU(), ROWS),
    same(nn.Threshold(1.0, -3.0), ROWS),
    same(nn.Softmax(0), ROWS),
    same(nn.LogSoftmax(1), ROWS),
    same(nn.PReLU(4), ROWS),
    same(nn.Dropout(0.3), ROWS),
    same(nn.Dropout2d(), IMAGE),
    same(nn.AvgPool1d(3, None, 1), SIGNAL),
    same(nn.AvgPool2d(2, ceil_mode=True), IMAGE),
    same(nn.AvgPool3d(2, divisor_override=3), VOLUME),
    same(nn.MaxPool2d(2, None, 1), IMAGE),
    same(nn.AdaptiveMaxPool1d(4), SIGNAL),
    same(nn.Unfold(2, 1, 0, 2), [x(2, 4, 3)]),
    same(nn.Fold((3, 3), 2), [x(1, 4, 4)]),
    same(nn.ZeroPad1d((1, -2)), SIGNAL),
    same(nn.ZeroPad3d((1, 0, 0, 0, 0, 1)), [x(1, 1, 2, 1, 2)]),
    same(nn.Upsample((2, 5), None, "bicubic"), IMAGE),
    same(nn.UpsamplingNearest2d(scale_factor=1.5), IMAGE),
    same(nn.UpsamplingBilinear2d((3, 4)), IMAGE),
    same(nn.Conv1d(2, 2, 4, padding="same", padding_mode="circular"), SIGNAL),
    same(nn.Conv2d(2, 2, (3, 2), 2, (1, 0), groups=2), IMAGE),
    same(nn.Conv2d(2, 1, 2, 2, (2, 1), bias=False, padding_mode="reflect"), [x(2, 4, 3)]),
    same(nn.Conv3d(2, 1, 2, dilation=(2, 1, 1)), VOLUME),
    same(nn.ConvTranspose2d(2, 1, 3, 2, 1, 1), [x(1, 2, 2, 2)]),
    same(nn.ConvTranspose2d(2, 1, 2, 2), [x(2, 1, 2), (3, 4)]),
    same(nn.BatchNorm1d(4, momentum=None), [x(3, 4)], training=True),
    same(nn.BatchNorm2d(2), IMAGE, training=True),
    same(nn.BatchNorm2d(2), IMAGE),
    same(nn.BatchNorm3d(2, affine=False, track_running_stats=False), VOLUME),
    Case(nn.SyncBatchNorm(2), SIGNAL, training=True, torch=nn.BatchNorm1d(2)),
    same(nn.LayerNorm((2, 6), bias=False), SIGNAL),
    same(nn.GroupNorm(1, 2), SIGNAL),
    same(nn.Embedding(4, 2, -1, scale_grad_by_freq=True), [fixed([[3, 1], [1, 0]])]),
    same(nn.BCEWithLogitsLoss(pos_weight=Tensor([2.0, 1.0, 0.5])), [x(2, 3), fixed(chances(2, 3))]),
    same(nn.KLDivLoss(reduction="batchmean", log_target=True), [x(2, 3), x(2, 3)]),
    same(nn.MSELoss(reduction="sum"), [x(2, 3), x(2, 3)]),
    same(nn.BCELoss(Tensor([2.0, 1.0, 0.5])), [chances(2, 3), fixed(chances(2, 3))]),
    same(nn.NLLLoss(ignore_index=1), [x(3, 3), fixed([2, 1, 0])]),
    same(nn.CrossEntropyLoss(Tensor([2.0, 1.0, 0.5]), label_smoothing=0.1), [x(2, 3), fixed([2, 0])]),
    same(nn.SmoothL1Loss(beta=0.5), [x(2, 3), x(2, 3)]),
    stepping(optim.SGD(params, 0.1, 0.9, 0.3, 0.1, maximize=True)),
    stepping(
        optim.SGD([{"params": params[:1], "lr": 0.3, "nesterov": True}, {"params": params[1:]}], 0.1, 0.5)
    ),
    stepping(optim.ASGD(params, 0.1, 0.5, 0.75, 1.0, 0.1)),
    stepping(optim.Adadelta(params, 0.5, 0.8, 0.01, 0.1)),
    stepping(optim.Adagrad(params, 0.1, 0.5, 0.1, 0.2, 0.1)),
    stepping(optim.Adam(params, 0.1, (0.8, 0.5), 0.1, 0.1, True)),
    stepping(optim.AdamW(params, 0.1, weight_decay=0.5)),
    stepping(optim.Adamax(params, 0.1, (0.8, 0.5), 0.1, 0.1)),
    stepping(optim.NAdam(params, 0.1, (0.8, 0.9), 0.1, 0.1, 0.5)),
    stepping(optim.RAdam(params, 0.1, weight_decay=0.1)),
    stepping(optim.RMSprop(params, 0.1, 0.8, 0.1, 0.1, 0.5, True)),
    stepping(optim.Rprop(params, 0.3, (0.5, 1.5), (0.2, 0.5))),
    stepping(mint.FusedAdamW(params, 0.1), optim.AdamW(params, 0.1)),
)
