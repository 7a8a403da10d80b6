"""The less usual losses and optimizers."""

from nn.described import Case, Library, named

nn = torch = Library()
Tensor, params = named("Tensor"), named("params")
x, chances, fixed = named("x"), named("chances"), named("fixed")
ids, ints, signs = named("ids"), named("ints"), named("signs")


def stepping(*optimizers):
    return [Case(nn.Dense(3, 2), [x(4, 3)], optimizer=each) for each in optimizers]


RECORDS = {
    "GaussianNLLLoss": [Case(nn.GaussianNLLLoss(full=True), [x(2, 3), x(2, 3), chances(2, 3)])],
    "PoissonNLLLoss": [
        Case(nn.PoissonNLLLoss(), [x(2, 3), chances(2, 3)]),
        Case(nn.PoissonNLLLoss(False, True, 0.5, "none"), [chances(3), fixed([0.0, 1.0, 3.0])]),
    ],
    "MultiLabelSoftMarginLoss": [Case(nn.MultiLabelSoftMarginLoss(), [x(2, 3), fixed(chances(2, 3))])],
    "MultiMarginLoss": [Case(nn.MultiMarginLoss(2, 0.5), [x(2, 3), fixed([2, 0])])],
    "MultilabelMarginLoss": [
        Case(
            nn.MultilabelMarginLoss(),
            [x(2, 3), fixed([[2, 0, -1], [1, -1, 2]])],
            torch=torch.MultiLabelMarginLoss(),
        )
    ],
    "TripletMarginWithDistanceLoss": [
        Case(nn.TripletMarginWithDistanceLoss(swap=True), [x(4, 3), x(4, 3), x(4, 3)]),
    ],
    "FocalLoss": [
        Case(nn.FocalLoss(reduction="none"), [x(2, 3, 2), ids(3, 2, 1, 2)]),
        Case(nn.FocalLoss(Tensor([1.0, 2.0, 3.0]), 0.5), [x(2, 3), fixed(chances(2, 3))]),
    ],
    "DiceLoss": [Case(nn.DiceLoss(0.5), [x(2, 3), chances(2, 3)])],
    "MultiClassDiceLoss": [Case(nn.MultiClassDiceLoss(None, 1), [x(2, 3, 2), chances(2, 3, 2)])],
    "ASGD": stepping(nn.ASGD(params, 0.1, 0.5, 0.75, 1.0, 0.1)),
    "Rprop": stepping(nn.Rprop(params, 0.3, (0.5, 1.5), (0.2, 0.5))),
    "AdaMax": stepping(nn.AdaMax(params, 0.1, 0.8, 0.9, 0.1, 0.1)),
    "Adadelta": stepping(nn.Adadelta(params, 0.5, 0.8, 0.01, 2.0, 0.1)),
    # With `l1`, MindSpore moves a positive weight away from zero.
    "FTRL": stepping(nn.FTRL(params, 0.2, 0.3, -0.5, 0.0, 0.1)),
    "ProximalAdagrad": stepping(nn.ProximalAdagrad(params, 0.2, 0.1, 0.5, 0.1)),
    "AdamOffload": stepping(nn.AdamOffload(params, 0.1)),
    "AdaFactor": stepping(
        nn.AdaFactor(params, weight_decay=0.5),
        nn.AdaFactor(params, 0.1, (1e-3, 1.0), 0.5, 0.6, None, relative_step=False),
    ),
}
