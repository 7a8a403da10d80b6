"""The optimizers of `mint`, which are those of `experimental.optim` and take its schedulers."""

from msnb.experimental.optim import SGD, Adam, AdamW

__all__ = ["SGD", "Adam", "AdamW", "FusedAdamW"]


class FusedAdamW(AdamW):
    """AdamW. msnb fuses every optimizer's update where its back end can."""
