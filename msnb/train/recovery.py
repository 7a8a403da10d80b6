"""Callbacks that keep a run's work when it is cut off."""

from __future__ import annotations

import json
import os
import signal
from pathlib import Path
from typing import Any, Self

from msnb.nn.arguments import count, flag, one_of
from msnb.nn.cell import Cell
from msnb.train.callbacks import Callback, RunContext
from msnb.train.checkpoints import load_checkpoint, save_checkpoint

__all__ = ["BackupAndRestore", "OnRequestExit"]


class BackupAndRestore(Callback):
    """Saves the network and its optimizer after every `save_freq` epochs, and starts from such a backup.

    As in MindSpore, the epochs count from the start again, unless `train` is given an `initial_epoch`.
    """

    def __init__(
        self,
        backup_dir: str | os.PathLike[str],
        save_freq: str | int = "epoch",
        delete_checkpoint: bool = True,
    ) -> None:
        self._path = Path(backup_dir).absolute() / "backup.ckpt"
        self._every = 1 if save_freq == "epoch" else count("save_freq", save_freq)
        self._deletes = flag("delete_checkpoint", delete_checkpoint)

    def on_train_begin(self, run_context: RunContext) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._path.exists():
            load_checkpoint(self._path, run_context.original_args().train_network)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        if (run := run_context.original_args()).cur_epoch_num % self._every == 0:
            save_checkpoint(run.train_network, self._path)

    def on_train_end(self, run_context: RunContext) -> None:
        if self._deletes:
            self._path.unlink(missing_ok=True)


class OnRequestExit(Callback):
    """Ends a run after the step in which the signal `sig` comes, or `config_file` has `{"GracefulExit": 1}`.

    It saves `DIRECTORY/rank_0/FILE_NAME_train.ckpt`, or `..._eval.ckpt`. msnb writes no MindIR, so
    `save_mindir` must be False.
    """

    def __init__(
        self, save_ckpt: bool = True, save_mindir: bool = True, file_name: str = "Net",
        directory: str | os.PathLike[str] = "./", config_file: str | os.PathLike[str] | None = None,
        sig: int = signal.SIGTERM,
    ) -> None:  # fmt: skip
        if flag("save_mindir", save_mindir):
            raise NotImplementedError("msnb writes no MindIR files. Pass `save_mindir=False`")
        self._saves, self._signal = flag("save_ckpt", save_ckpt), one_of("sig", sig, signal.valid_signals())
        self._stem, self._config_file = Path(directory).absolute() / "rank_0" / file_name, config_file
        self._is_asked = False

    def __enter__(self) -> Self:
        self._is_asked = False
        self._earlier: Any = signal.signal(self._signal, lambda *_: setattr(self, "_is_asked", True))
        return self

    def __exit__(self, *error: object) -> None:
        signal.signal(self._signal, self._earlier or signal.SIG_DFL)

    def on_train_step_end(self, run_context: RunContext) -> None:
        self._stop_if_asked(run_context, run_context.original_args().train_network)

    on_train_epoch_end = on_train_step_end  # for a request that came during validation

    def on_eval_step_end(self, run_context: RunContext) -> None:
        if not (run := run_context.original_args()).get("is_validating"):
            self._stop_if_asked(run_context, run.eval_network)

    def _stop_if_asked(self, run_context: RunContext, network: Cell) -> None:
        if self._is_asked or self._file_asks():
            run_context.request_stop()
            if self._saves:
                save_checkpoint(network, f"{self._stem}_{run_context.original_args().mode}.ckpt")

    def _file_asks(self) -> bool:
        if self._config_file is None:
            return False
        try:
            return bool(json.loads(Path(self._config_file).read_bytes()).get("GracefulExit") == 1)
        except (FileNotFoundError, json.JSONDecodeError):  # it is not there yet, or is being written
            return False
