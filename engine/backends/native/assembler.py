"""Turning a low-level program into the driver's table, compiling the kernels that it calls."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from toolkit.engine.backends.native.codegen import jit, kernels
from toolkit.engine.backends.native.codegen.target import Target
from toolkit.engine.backends.native.driver import WIDTH, Opcode
from toolkit.engine.backends.native.lowering.block import ABSOLUTE_SLOT, ARENA_SLOT
from toolkit.engine.backends.native.lowering.graph import Lowered
from toolkit.engine.compiler.expressions import Buffer, Load
from toolkit.engine.compiler.memory import plan_arena
from toolkit.engine.compiler.statements import Choose, Kernel, Repeat, Statement, Verify, all_statements
from toolkit.engine.compiler.values import Value

# Handing a job to another core and moving its data there costs about a microsecond.
_CYCLES_PER_THREAD = 6_000
# Long jobs get several chunks for each thread, so that a thread that is held up leaves its rest to the others.
_CYCLES_PER_CHUNK, _MOST_CHUNKS = 100_000, 8


class Assembly:
    def __init__(self, program: Lowered, target: Target, threads: int) -> None:
        self._target, self._threads = target, threads
        self.arrays = program.externals.slots - ARENA_SLOT
        self._slots = program.externals.slots + 1  # The driver counts repeats in the one after the arrays.
        loops = [each for each in all_statements(program.statements) if isinstance(each, Repeat)]
        self.arena_size = plan_arena(
            program.statements, 8 * (self._slots + sum(len(each.cursors) + 1 for each in loops))
        )
        self.statements: dict[int, Statement] = {}  # By row.
        self.shared_cycles = 0  # The work that the pool can help with.
        self._rows: list[list[int]] = [[]]
        self._words: list[int] = []
        self._block(program.statements, 1)
        self._row(Opcode.END)
        self._arguments = np.array(self._words, np.int64)
        self.table = np.array([row + [0] * (WIDTH - len(row)) for row in self._rows], np.int64)
        self.table[self.table[:, 0] == Opcode.CALL, 2] += self._arguments.ctypes.data
        self._constants = program.externals.constants

    def locate(self, load: Load) -> tuple[int, int]:
        """The slot, and the bytes from there to the first element."""
        if load.buffer is None:
            return ABSOLUTE_SLOT, load.access.offset
        slot, offset = _base(load.buffer)
        return slot, offset + load.access.offset * load.dtype.size

    def _row(self, *words: int) -> list[int]:
        self._rows.append([int(word) for word in words])
        return self._rows[-1]

    def _new_slot(self, source: int, offset: int) -> int:
        self._row(Opcode.SET, self._slots, source, offset)
        self._slots += 1
        return self._slots - 1

    def _block(self, statements: Sequence[Statement], times: int) -> None:
        for statement in statements:
            if isinstance(statement, (Kernel, Verify)):
                self.statements[len(self._rows)] = statement
            match statement:
                case Kernel():
                    self._call(statement, times)
                case Verify():
                    self._row(Opcode.CHECK, *self.locate(statement.condition.load))
                case Repeat():
                    self._repeat(statement, times)
                case Choose():
                    self._choose(statement, times)

    def _call(self, kernel: Kernel, times: int) -> None:
        signature, operands, extents, tasks, cycles = kernels.describe(kernel, self._target)
        function = jit.address_of(signature, functools.partial(kernels.generate, signature), self._target)
        threads = max(min(self._threads, tasks, cycles // _CYCLES_PER_THREAD), 1)
        chunks = max(min(_MOST_CHUNKS, tasks // threads, cycles // threads // _CYCLES_PER_CHUNK), 1)
        self.shared_cycles += cycles * times * (threads > 1)
        self._row(Opcode.CALL, function, 8 * len(self._words), tasks, threads, chunks, cycles)
        self._words += [*(word for load in operands for word in self.locate(load)), *extents]

    def _repeat(self, loop: Repeat, times: int) -> None:
        for cursor in loop.cursors:
            slot, offset = _base(cursor.buffer)
            cursor.buffer.slot = self._new_slot(slot, offset + cursor.start)
        if isinstance(loop.limit, Value):
            top, leave = len(self._rows), self._row(Opcode.JUMP_UNLESS, *self.locate(loop.limit.load))
            self._block(loop.body, times)
            self._row(Opcode.JUMP, top)
            leave.append(len(self._rows))
            return
        counter, top = self._new_slot(ABSOLUTE_SLOT, loop.limit), len(self._rows)
        self._block(loop.body, times * loop.limit)
        for cursor in loop.cursors:
            assert cursor.buffer.slot
            self._row(Opcode.SET, cursor.buffer.slot, cursor.buffer.slot, cursor.stride)
        self._row(Opcode.COUNT_DOWN, counter, top)

    def _choose(self, choice: Choose, times: int) -> None:
        exits = []
        for flag, body in zip(choice.flags, choice.bodies):
            skip = self._row(Opcode.JUMP_UNLESS, *self.locate(flag.load))
            self._block(body, times)
            exits.append(self._row(Opcode.JUMP))
            skip.append(len(self._rows))
        self._block(choice.bodies[-1], times)
        for jump in exits:
            jump.append(len(self._rows))


def _base(buffer: Buffer) -> tuple[int, int]:
    while buffer.slot is None and buffer.within:
        buffer = buffer.within
    return ARENA_SLOT if buffer.slot is None else buffer.slot, buffer.offset
