"""The records of the probability distributions. The expected values are SciPy's."""

import numpy as np
from records import Record
from scipy import stats

from msnb import Tensor, nn, ops
from msnb.nn import distributions

POINTS = np.array([0, 1], "f")


def against(peer, own, other, their_other):
    """`own` and `other` are two sets of parameters, and `peer` and `their_other` the same in SciPy."""
    log_prob = "logpdf" if hasattr(peer, "pdf") else "logpmf"
    divergence = peer.expect(lambda x: getattr(peer, log_prob)(x) - getattr(their_other, log_prob)(x))
    expected = [
        *getattr(peer, log_prob)(POINTS),
        *peer.cdf(POINTS),
        *peer.sf(POINTS),
        peer.mean(),
        peer.std(),
    ]
    expected += [peer.entropy(), divergence, peer.entropy() + divergence, 1]

    def use(cls):
        made, x = cls(*own), Tensor(POINTS)
        draws = cls(*own)("sample", (4000,)).asnumpy()
        found = [made("log_prob", x), made("cdf", x), cls()("survival_function", x, *map(Tensor, own))]
        found += [getattr(made, name)() for name in ("mean", "sd", "entropy")]
        found += [made(name, cls.__name__, *map(Tensor, other)) for name in ("kl_loss", "cross_entropy")]
        is_drawn_well = np.allclose(
            [draws.mean(), draws.std()], [peer.mean(), peer.std()], atol=peer.std() / 15
        )
        return [*np.concatenate([each.asnumpy().ravel() for each in found]), is_drawn_well]

    return Record(use, expected, 1e-5)


def among(probs):
    return stats.rv_discrete(values=(range(len(probs)), probs))


class Policy(nn.Cell):
    """As in policy gradients, the distribution is made from what the network computes."""

    def construct(self, logits, action):
        return distributions.Categorical(ops.softmax(logits)).log_prob(action)


def slope_of_a_policy(base):
    assert issubclass(distributions.Categorical, base)
    return ops.grad(Policy())(Tensor([0.0, 0.0]), Tensor(1)).tolist()


BY_MODULE = {
    distributions: {
        "Distribution": Record(slope_of_a_policy, [-0.5, 0.5]),
        "Normal": against(stats.norm(1, 2), (1.0, 2.0), (0.0, 1.5), stats.norm(0, 1.5)),
        "Uniform": against(stats.uniform(0.5, 2), (0.5, 2.5), (0.0, 4.0), stats.uniform(0, 4)),
        "Exponential": against(stats.expon(0, 0.5), (2.0,), (1.0,), stats.expon()),
        "Bernoulli": against(stats.bernoulli(0.3), (0.3,), (0.5,), stats.bernoulli(0.5)),
        "Categorical": against(
            among([0.2, 0.5, 0.3]), ([0.2, 0.5, 0.3],), ([0.5, 0.25, 0.25],), among([0.5, 0.25, 0.25])
        ),
    }
}
