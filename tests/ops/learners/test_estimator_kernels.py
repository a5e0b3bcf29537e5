"""The arithmetic that estimators share: right against float, and the same in C, at the ends of its ranges too."""

import subprocess
from pathlib import Path

import cffi
import numpy as np
import pytest

from exactness import STRICT
from helpers import tool
from ntc.backend.tuning import Tuning
from ntc.codegen.render import environment
from ntc.ops.estimators.averages import MOMENTS, NEAREST, SMOOTH, average_moments, smooth
from ntc.ops.estimators.elimination import Elimination, quotient
from ntc.ops.estimators.solver import BIT_LENGTH, ENTRY_MAX, HOLD, Sweep, widest_limit
from ntc.ops.estimators.triangles import pairs, triangle

SWEEPS = {size: Sweep.of(20, widest_limit(size)) for size in (1, 2, 4, 25)}
ELIMINATIONS = {size: Elimination.of(20, min(widest_limit(size), 2**30 - size)) for size in (1, 3, 8)}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    text = "#include <stdint.h>\n#define NET_SELDOM(x) (x)\n"
    text += "".join(f"#define NET_{hint}\n" for hint in ("MAYBE_UNUSED", "UNROLLED", "ROLLED", "ONE_COPY"))
    for kernel in (SMOOTH, BIT_LENGTH, MOMENTS, *SWEEPS.values(), *ELIMINATIONS.values()):
        variables = {"name": "net", "NAME": "NET", "tuning": Tuning(), "dsp": False}
        macros = environment().get_template(kernel.template).make_module(variables)
        text += macros.declare(kernel) + macros.define(kernel)
    Path(folder, "k.c").write_text(text)
    flags = ["-O1", "-shared", "-fPIC", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
    subprocess.run([tool("gcc"), *STRICT, *flags, "k.c", "-o", "k.so"], cwd=folder, check=True)
    ffi = cffi.FFI()
    ffi.cdef("".join(f"uint32_t net_{k.name}(void *, void *, void *, void *, uint32_t);" for k in SWEEPS.values()))
    ffi.cdef("".join(f"uint32_t net_{k.name}(void *, void *, void *, uint32_t);" for k in ELIMINATIONS.values()))
    ffi.cdef("void net_moments(void *, void *, uint32_t, int32_t, uint32_t);")
    functions = ffi.dlopen(str(folder / "k.so"))

    def call(kernel, *arguments):
        """Returns the first argument as the kernel leaves it, and the kernel's result."""
        words = [a.astype(np.int32) if isinstance(a, np.ndarray) else a for a in arguments]
        passed = [ffi.from_buffer(a) if isinstance(a, np.ndarray) else a for a in words]
        return words[0], getattr(functions, f"net_{kernel.name}")(*passed)

    return call


def hard(random, limit, size):
    """Of any magnitude, or all at one end."""
    if random.random() < 0.3:
        return np.full(size, random.choice([-limit, limit]))
    return random.integers(-limit, limit + 1, size) >> random.integers(0, 31)


@pytest.mark.parametrize(("size", "solver"), [*SWEEPS.items(), *ELIMINATIONS.items()])
def test_the_solver_is_the_same_in_c(library, size, solver):
    random = np.random.default_rng(0)
    for _ in range(150):
        a, ridges = hard(random, solver.limit, size), abs(hard(random, 2**31 - 1, size)) * (random.random(size) < 0.8)
        system = hard(random, ENTRY_MAX, triangle(size)), hard(random, ENTRY_MAX, size)
        solved, clamped = solver(a, *system, ridges)
        in_c, clamped_in_c = library(
            solver, a, *(system if isinstance(solver, Sweep) else [np.hstack(system)]), ridges, size
        )
        assert (solved.tolist(), clamped.item()) == (in_c.tolist(), clamped_in_c)
        assert (solved == a)[ridges == HOLD].all()


def test_a_quotient_is_right_to_28_bits():
    random = np.random.default_rng(0)
    powers = 2 ** np.arange(32)
    divisors = np.hstack([powers, 2 * powers - 1, 2 ** random.uniform(0, 32, 9999)]).astype(np.int64)
    exact = (random.choice([-1, 1], len(divisors)) * 2 ** random.uniform(0, 30, len(divisors))).astype(np.int64)
    assert (abs(quotient(exact * divisors, divisors) - exact) <= 2 + abs(exact) / 2**28).all()
    assert quotient((2**30 + 8) * divisors, divisors).min() > 2**30


@pytest.mark.parametrize("held", [[], [0], [2, 5], [7]])
def test_elimination_solves_nearly_collinear_equations_at_once(held):
    random, free = np.random.default_rng(1), np.delete(np.arange(8), held)
    z, law = 1 + 0.02 * random.normal(size=(99, 8)), random.normal(size=8)
    matrix, ridges = np.rint(z.T @ z / 99 * 2**26).astype(np.int64), np.zeros(8, np.int64)
    start = np.rint(law * 2**20).astype(np.int64)
    start[free], ridges[free] = 0, 1
    solved, _ = ELIMINATIONS[8](start, matrix[pairs(8)], np.rint(matrix @ law).astype(np.int64), ridges)
    assert solved / 2**20 == pytest.approx(law, abs=2e-3)


@pytest.mark.parametrize(("size", "sweep"), SWEEPS.items())
def test_sweeps_converge_on_the_solution(size, sweep):
    random = np.random.default_rng(1)
    factor = random.normal(size=(size, size))
    matrix, right = np.rint(factor @ factor.T * 2**22), random.integers(-(2**22), 2**22, size)
    a, ridges = np.zeros(size, np.int64), np.full(size, 2**22)
    for _ in range(400):
        a, _ = sweep(a, matrix[pairs(size)].astype(np.int64), right, ridges)
    assert a / 2**20 == pytest.approx(np.linalg.solve(matrix + np.diag(ridges), right), abs=1e-4)


@pytest.mark.parametrize("size", [1, 2, 5, 8, 25])
def test_moments_keep_their_range_and_are_the_same_in_c(library, size):
    random, (rows, columns) = np.random.default_rng(2), pairs(size)
    for _ in range(150):
        moments, values = hard(random, 2**30, len(rows)), hard(random, 2**30, size)
        rate, rounding = int(abs(hard(random, 2**31 - 1, 1))[0]), int(random.choice([0, NEAREST, 2**32 - 1]))
        after = average_moments(moments, values, rate, rounding)
        assert after.tolist() == library(MOMENTS, moments, values, size, rate, rounding)[0].tolist()
        assert abs(after).max() <= 2**30
        exact = moments + rate / 2**32 * (values[rows] * values[columns] / 2**30 - moments)
        assert abs(after - exact).max() < 1.3


def test_a_slow_average_reaches_its_sample_exactly():
    average, carry, sample = np.array([40, -40]), np.zeros(2, np.int64), np.array([3, 0])
    for _ in range(6000):
        average, carry = smooth(average, carry, sample, 2**31 // 1000)
    assert average.tolist() == [3, 0]
