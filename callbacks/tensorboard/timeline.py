"""Where on TensorBoard's step axis each point of a run belongs, so that runs in one folder follow one another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass
class Timeline:
    epoch_offset: int = 0  # Added to `fit`'s epoch.
    iteration_offset: int = 0  # Added to the optimizer's count of updates.
    epoch: int = -1
    steps_before_epoch: int = 0
    steps_in_epoch: int = 0

    def start(self, epoch: int, iterations: int, logged: Mapping[str, int]) -> None:
        """Places a `fit` that begins at `epoch`, given the last step of each tag that the folder already holds."""

        def last(prefix: str, default: int) -> int:
            return max((step for tag, step in logged.items() if tag.startswith(prefix)), default=default)

        last_epoch = last("epoch_", -1)
        if epoch == 0:
            self.epoch_offset = last_epoch + 1
        self.steps_before_epoch = iterations + self.iteration_offset
        # An `initial_epoch` that is already logged means a return to a checkpoint, and replaces what came after it.
        if epoch + self.epoch_offset > last_epoch:
            self.iteration_offset = max(self.iteration_offset, last("evaluation_", 0) - iterations)
            self.steps_before_epoch = max(iterations + self.iteration_offset, last("batch_", 0))
        self.epoch, self.steps_in_epoch = epoch, 0

    def enter(self, epoch: int) -> None:
        if epoch != self.epoch:  # A resume can land in the middle of an epoch.
            self.epoch, self.steps_before_epoch = epoch, self.steps_before_epoch + self.steps_in_epoch
            self.steps_in_epoch = 0

    @property
    def epoch_step(self) -> int:
        return self.epoch + self.epoch_offset
