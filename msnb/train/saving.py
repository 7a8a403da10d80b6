"""The callback that saves checkpoints during training."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msnb.nn.arguments import count, flag, number, one_of
from msnb.nn.cell import Cell
from msnb.train.callbacks import Callback, Run, RunContext
from msnb.train.checkpoints import refuse_unless_plain, save_checkpoint
from msnb.train.formats import WRITERS

__all__ = ["CheckpointConfig", "ModelCheckpoint"]


class CheckpointConfig:
    """When to save, what, and how many files to keep (0 for all).

    `append_info` lists what to save besides: "epoch_num", "step_num", and dicts of your own. In a dict,
    those two give the numbers that a resumed run counts on from. With `exception_save`, a run that fails is
    saved too. With `keep_checkpoint_per_n_minutes` in place of `keep_checkpoint_max`, a file is replaced by
    the next for that long. The other arguments are those of `save_checkpoint`.
    """

    def __init__(
        self, save_checkpoint_steps: int | None = 1, save_checkpoint_seconds: float | None = 0,
        keep_checkpoint_max: int | None = 5, keep_checkpoint_per_n_minutes: float | None = 0,
        integrated_save: bool = True, async_save: bool | str = False, saved_network: Cell | None = None,
        append_info: Sequence[Any] | None = None, enc_key: None = None, enc_mode: str = "AES-GCM",
        exception_save: bool = False, crc_check: bool = False, remove_redundancy: bool = False,
        format: str = "ckpt",
    ) -> None:  # fmt: skip
        refuse_unless_plain(enc_key, remove_redundancy)
        self.exception_save = flag("exception_save", exception_save)
        minutes = number("keep_checkpoint_per_n_minutes", keep_checkpoint_per_n_minutes or 0, 0)
        if minutes and keep_checkpoint_max:
            raise ValueError("`keep_checkpoint_per_n_minutes` needs `keep_checkpoint_max=0`")
        self.keep_checkpoint_per_n_minutes = minutes
        if (save_checkpoint_steps or 1) != 1 and save_checkpoint_seconds:
            raise ValueError("give `save_checkpoint_steps` or `save_checkpoint_seconds`, not both")
        self.save_checkpoint_seconds = number("save_checkpoint_seconds", save_checkpoint_seconds or 0, 0)
        self.save_checkpoint_steps = count("save_checkpoint_steps", save_checkpoint_steps or 1)
        self.keep_checkpoint_max = count("keep_checkpoint_max", keep_checkpoint_max or 0, 0)
        self.saved_network, self.crc_check = saved_network, flag("crc_check", crc_check)
        self.format = one_of("format", format, WRITERS)
        self.append_info = [
            item if isinstance(item, Mapping) else one_of("append_info", item, ("epoch_num", "step_num"))
            for item in append_info or ()
        ]


class ModelCheckpoint(Callback):
    """Saves the network and its optimizer as `PREFIX-EPOCH_STEP.ckpt`, and once more when training ends.

    It replaces or removes only its own files: beside an earlier run's, it adds a number to `prefix`.
    """

    def __init__(
        self, prefix: str = "CKP", directory: str | os.PathLike[str] | None = None,
        config: CheckpointConfig | None = None,
    ) -> None:  # fmt: skip
        if not isinstance(prefix, str) or Path(prefix).name != prefix:
            raise ValueError(f"`prefix` must be the start of a file's name, not {prefix!r}")
        if not isinstance(config, CheckpointConfig | None):
            raise TypeError(f"`config` must be a CheckpointConfig, not {type(config).__name__}")
        self._prefix, self._directory = prefix, Path(directory or ".").expanduser().absolute()
        self._config = config or CheckpointConfig()
        self._written: list[Path] = []
        self._run: Run | None = None  # while it goes on

    @property
    def latest_ckpt_file_name(self) -> str:
        """The path of the file saved last, or "" before the first."""
        return str(self._written[-1]) if self._written else ""

    def on_train_begin(self, run_context: RunContext) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        others = [path.name for path in self._directory.iterdir() if path not in self._written]
        self._name, runs = self._prefix, 0
        while any(name.startswith(f"{self._name}-") for name in others):
            runs += 1
            self._name = f"{self._prefix}_{runs}"
        self._saved_step, self._saved_at = run_context.original_args().cur_step_num, time.monotonic()
        self._run, self._kept_at = run_context.original_args(), -math.inf

    def __exit__(self, *error: object) -> None:
        run, self._run = self._run, None
        if run is not None and any(error) and self._config.exception_save:
            self._save(run, "_breakpoint")

    def on_train_step_end(self, run_context: RunContext) -> None:
        run, config = run_context.original_args(), self._config
        has_waited = time.monotonic() - self._saved_at >= config.save_checkpoint_seconds
        if has_waited and run.cur_step_num - self._saved_step >= config.save_checkpoint_steps:
            self._save(run)

    def on_train_end(self, run_context: RunContext) -> None:
        if (run := run_context.original_args()).cur_step_num > self._saved_step:
            self._save(run)

    def _save(self, run: Run, mark: str = "") -> None:
        config, extra = self._config, dict[str, Any]()
        counters = {"epoch_num": run.cur_epoch_num, "step_num": run.cur_step_num}
        for item in config.append_info:
            extra.update(item if isinstance(item, Mapping) else {item: extra.get(item, 0)})
        extra.update({name: extra[name] + done for name, done in counters.items() if name in extra})
        stem = f"{self._name}-{run.cur_epoch_num}_{run.cur_step_in_epoch}{mark}"
        path = self._directory / f"{stem}.{config.format}"
        network = run.train_network if config.saved_network is None else config.saved_network
        save_checkpoint(network, path, append_dict=extra, crc_check=config.crc_check)
        self._saved_step, self._saved_at = run.cur_step_num, time.monotonic()
        self._written = [*(each for each in self._written if each != path), path]
        if self._saved_at - self._kept_at >= 60 * config.keep_checkpoint_per_n_minutes:
            self._kept_at = self._saved_at
        elif len(self._written) > 1:
            self._written.pop(-2).unlink(missing_ok=True)
        while len(self._written) > config.keep_checkpoint_max > 0:
            self._written.pop(0).unlink(missing_ok=True)
