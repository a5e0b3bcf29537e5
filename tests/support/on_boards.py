"""Runs a program on a virtual board, with all its parameters in that board's slow flash."""

from dataclasses import replace

from ntc.board_files import load_board
from ntc.build import firmware
from ntc.codegen.audit import audit
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.cost.bound import cycle_bound
from ntc.engines.board import on_virtual_board
from ntc.verify.exact import compare_exactly


def context_in_flash(program, board_name):
    board = load_board(board_name)
    return Context.of(program, board.target, memory=replace(board.memory, copy_bytes=0))


def assert_exact_within_its_bound(context, inputs):
    audit(library := render_library(context))
    elf = firmware.link(context, library)
    with on_virtual_board(context.program, context.target.name, elf, context.tuning.flash) as running:
        assert compare_exactly(running, inputs).difference is None
    bound = cycle_bound(context, library, elf)
    assert max(running.cycles) <= (bound.cycles or 0), bound.reason
    return running.cycles
