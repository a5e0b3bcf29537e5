"""What `Assembler` builds assembles to the size that it says, with both compilers, and computes what was asked."""

import io
import random
import struct
import subprocess

import pytest
import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm_const

from helpers import tool
from ntc.backend import limits
from ntc.backend.arm.assembler import Assembler, stack_argument
from ntc.backend.arm.code import Address, AssemblyError, Entries, Label, OutOfRegistersError, Value, asr, lsl, ror
from ntc.backend.arm.isa import OPERATIONS
from ntc.backend.arm.kernel import AssemblyKernel
from ntc.backend.kernels.choice import tuned
from ntc.backend.synapses.rows import RowKernel
from ntc.backend.synapses.tiles import TileKernel
from ntc.backend.tuning import INSTRUCTION_SETS, Tuning
from ntc.codegen.render import environment
from ntc.ops.estimators.averages import MOMENTS
from ntc.ops.estimators.solver import Sweep
from ntc.targets import load_target
from ntc_hil import zig

CPUS = {"thumb1": "cortex-m0plus", "thumb2": "cortex-m3", "dsp": "cortex-m4", "helium": "cortex-m55"}
CODE, DATA, STACK, RETURN = 0x1000, 0x2000_0000, 0x2000_8000, 0x100
REGISTERS = [getattr(arm_const, f"UC_ARM_REG_R{n}") for n in range(13)]
WORD = 2**32


def assembler(isa):
    return Assembler(INSTRUCTION_SETS[isa])


def text(function):
    return [line.code for line in function.lines if line.code]


def machine_code(functions, isa, folder):
    """Of each function, by both compilers."""
    variables = {"name": "net", "NAME": "NET", "tuning": Tuning(INSTRUCTION_SETS[isa])}
    macros = environment().get_template("kernels/assembly.c.j2").make_module(variables)
    kernels = [AssemblyKernel(f"f{n}", "A test.", ("void *data",), f) for n, f in enumerate(functions)]
    head = f"#define NET_USE_{variables['tuning'].assembly}\n#define NET_ASSEMBLY __attribute__((naked, aligned(4)))\n"
    head += "#define NET_UNWIND(directives)\n"
    (folder / "f.c").write_text(head + limits.numbered("".join(macros.declare(k) + macros.define(k) for k in kernels)))
    common = ["-Os", "-Wall", "-Wextra", "-Werror", "-ffunction-sections", "-c", "f.c", "-o"]
    zig.cc(
        "-target",
        "thumb-freestanding-eabi",
        f"-mcpu={load_target(CPUS[isa]).core.zig_cpu}",
        *common,
        "z.o",
        folder=folder,
    )
    abi = ["-mfloat-abi=softfp"] * (isa == "helium")
    subprocess.run([tool("arm-none-eabi-gcc"), f"-mcpu={CPUS[isa]}", *abi, *common, "g.o"], cwd=folder, check=True)
    elves = [ELFFile(io.BytesIO((folder / name).read_bytes())) for name in ("z.o", "g.o")]
    codes = [[elf.get_section_by_name(f".text.net_{k.name}").data() for elf in elves] for k in kernels]
    for function, both in zip(functions, codes, strict=True):
        assert all(0 <= len(code) - function.size <= 2 for code in both), "; ".join(text(function))
    return codes


def run(code, isa, data, *more):
    """Calls it on the data and further arguments. Gives its result and the data."""
    uc = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    uc.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M0 if isa == "thumb1" else arm_const.UC_CPU_ARM_CORTEX_M4)
    uc.mem_map(0, 0x10000)
    uc.mem_map(DATA, 0x10000)
    uc.mem_write(CODE, code)
    uc.mem_write(DATA, struct.pack(f"{len(data)}I", *data))
    uc.mem_write(STACK, struct.pack(f"{len(more[3:])}I", *more[3:]))
    before = [DATA, *more[:3], *range(1000, 1013)][:13]
    for register, value in zip(REGISTERS, before, strict=True):
        uc.reg_write(register, value)
    uc.reg_write(arm_const.UC_ARM_REG_SP, STACK)
    uc.reg_write(arm_const.UC_ARM_REG_LR, RETURN | 1)
    uc.emu_start(CODE | 1, RETURN, count=10**6)
    assert [uc.reg_read(arm_const.UC_ARM_REG_PC), uc.reg_read(arm_const.UC_ARM_REG_SP)] == [RETURN, STACK]
    assert [uc.reg_read(register) for register in REGISTERS[4:12]] == before[4:12]
    return uc.reg_read(REGISTERS[0]), list(struct.unpack(f"{len(data)}I", uc.mem_read(DATA, 4 * len(data))))


def signed(word, bits=32):
    return (word + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


class RandomProgram:
    """Writes each statement twice: for the assembler, and as Python."""

    INPUTS = 1100  # words, so that some lie beyond every offset
    BINARY = (("add", "+"), ("sub", "-"), ("mul", "*"), ("and", "&"), ("orr", "|"), ("eor", "^"), ("bic", "& ~"))
    TESTS = (("eq", "{} == {}"), ("lo", "{} < {}"), ("hi", "{} > {}"), ("ge", "signed({}) >= signed({})"))

    def __init__(self, isa, seed):
        self.a, self.random, self.python, self.depth = assembler(isa), random.Random(seed), [], 0
        a, count = self.a, self.random.choice([2, 5, 9, 12, 20])
        self.data, first = a.arguments("data", "first")
        self.out, self.walker = a.add(self.data, 4 * self.INPUTS), a.mov(self.data)
        self.values = [first, a.load(stack_argument(5))]
        self.values += [a.load(Address(self.data, 4 * n)) for n in range(2, count)]
        self.say(f"v, out, at = [11, 55, *data[2:{count}]], [], 0")
        with a.bursts():
            self.block(self.random.choice([5, 30]))
        for n, value in enumerate(self.values):
            a.store(value, Address(self.out, advance=4))
            self.say(f"out.append(v[{n}])")
        a.ret(self.values[-1])

    def say(self, line):
        self.python.append("    " * self.depth + line)

    def pick(self):
        n = self.random.randrange(len(self.values))
        return self.values[n], f"v[{n}]"

    def operand(self):
        (value, name), bits = self.pick(), self.random.randrange(32)
        number = self.random.choice([bits, -bits, 255 << bits % 24, 300, 0x00FF00FF, -70000, 0x9E3779B9])
        shifted = [(lsl(value, bits), f"({name} << {bits}) % WORD"), (asr(value, bits), f"(signed({name}) >> {bits})")]
        return self.random.choice([(value, name), (value, name), (number, str(number % WORD)), *shifted])

    def block(self, statements):
        self.say("pass")
        for _ in range(statements):
            nested = [self.choice, self.choice, self.loop] * (self.depth < 2)
            self.random.choice([self.arithmetic] * 4 + [self.load, self.load, self.words, self.product, *nested])()

    def nested(self, head, statements):
        self.say(head)
        self.depth += 1
        self.block(statements)
        self.depth -= 1

    def arithmetic(self):
        (mnemonic, symbol), (to, result), (x, left) = self.random.choice(self.BINARY), self.pick(), self.pick()
        y, right = self.operand()
        self.a.emit(mnemonic, x, y, to=to)
        self.say(f"{result} = ({left} {symbol} ({right})) % WORD")

    def product(self):
        (to, result), (x, left), (y, right), (z, addend) = (self.pick() for _ in range(4))
        self.a.mls(x, y, self.a.mla(x, z, y), to=to)
        self.say(f"{result} = ({left} * {addend} + {right} - {left} * {right}) % WORD")

    def load(self):
        (to, result), index = self.pick(), self.random.choice([0, 3, 40, self.INPUTS - 1])
        address, word = self.random.choice(
            [(Address(self.data, 4 * index), f"data[{index}]"), (Address(self.walker, 8), "data[at + 2]")]
        )
        kind, python = self.random.choice([("ldr", word), ("ldrsh", f"signed({word}, 16)"), ("ldrb", f"{word} % 256")])
        self.a.add(self.a.load(address, kind), to, to=to)
        self.say(f"{result} = ({result} + {python}) % WORD")
        if self.random.random() < 0.5:
            self.a.eor(to, self.a.load(Address(self.walker, advance=4)), to=to)
            self.say(f"{result} ^= data[at]; at += 1")

    def words(self):
        count, advance = self.random.randint(1, 4), self.random.random() < 0.5
        values, names = zip(*(self.pick() for _ in range(count)), strict=True)
        self.a.store_words(values, self.out)
        self.say(f"out += [{', '.join(names)}]")
        self.a.store_words(self.a.load_words(self.walker, count, advance=advance)[::-1], self.out)
        self.say(f"out += data[at : at + {count}][::-1]; at += {count * advance}")

    def choice(self):
        (condition, test), (x, left), (y, right) = self.random.choice(self.TESTS), self.pick(), self.operand()
        self.a.cmp(x, y)
        self.say(f"holds = {test.format(left, f'({right}) % WORD')}")
        if self.a.isa.thumb2:  # which can leave the flags alone
            self.arithmetic()
        kind = self.random.choice(["when", "otherwise", "seldom"])
        with (self.a.seldom if kind == "seldom" else self.a.when)(condition):
            self.nested("if holds:", self.random.choice([0, 1, 1, 2, 6]))
        if kind == "otherwise":
            with self.a.otherwise():
                self.nested("else:", self.random.choice([0, 1, 2]))

    def loop(self):
        with self.a.count_down(self.a.constant(3), 3):
            self.nested("for _ in range(3):", 4)


@pytest.mark.parametrize("isa", ["thumb1", "dsp"])
def test_random_programs_compute_what_python_does(isa, tmp_path):
    programs = [RandomProgram(isa, seed) for seed in range(10)]
    functions = [program.a.finish() for program in programs]
    assert {bool(function.spilled) for function in functions} == {False, True}
    data = [random.Random(n).getrandbits(32) for n in range(RandomProgram.INPUTS)]
    for program, codes in zip(programs, machine_code(functions, isa, tmp_path), strict=True):
        names = {"data": data, "WORD": WORD, "signed": signed}
        exec("\n".join(program.python), names)
        for code in codes:
            found = run(code, isa, data + [0] * len(names["out"]), 11, 22, 33, 44, 55)
            assert found == (names["v"][-1], data + names["out"])


@pytest.mark.parametrize("isa", ["thumb1", "thumb2", "dsp"])
def test_each_form_assembles_to_its_size(isa, tmp_path):
    functions, seen = [], set()
    for mnemonic, operation in OPERATIONS.items():
        for suffix in ("", "s") if operation.sets and "w" in operation.roles else ("",):
            a = assembler(isa)
            x, y, z, w = a.arguments("x", "y", "z", "w")
            lasts = [w, 0, 5, 200, 4000, 0xAB00AB00, lsl(w, 2), ror(w, 8)]
            lasts = lasts[:1] if operation.reads and isa == "thumb1" else lasts  # any other would cost the carry
            places = [Address(y, n) for n in (0, 60, 2000, -8, z, lsl(z, 2))] + [Address(y, advance=4)]
            leading = {"ssat": [9], "usat": [9], "ubfx": [x, 3], "sbfx": [x, 3]}.get(mnemonic, [x, y, z])
            for last in places if mnemonic.startswith(("ldr", "str")) else lasts:
                writes = operation.roles.count("w")
                sources = [*leading[: len(operation.roles) - writes - 1], last]
                if a.isa.has(mnemonic) and not mnemonic.endswith(("ldm", "stm")):
                    a.cmp(x, y)
                    try:
                        a.emit(mnemonic + suffix, *sources, to=(Value(), Value()) if writes == 2 else None)
                        seen.add(mnemonic)
                    except AssemblyError:
                        continue
            functions.append(a.finish())
    assert seen == set(a.isa.forms) - {"ldm", "stm", "adr"}
    machine_code(functions, isa, tmp_path)


@pytest.mark.parametrize("isa", ["thumb1", "thumb2"])
def test_branches_reach_over_any_distance(isa, tmp_path):
    lengths, functions = [1, 124, 126, 128, 130, 1020, 1022, 1024, 1500], []
    for length in lengths:
        a = assembler(isa)
        data, passes = a.arguments("data", "passes")
        with a.count_down(passes, 3):
            a.cmp(passes, 2)
            with a.when("ne"), a.repeat(length):
                a.add(data, 1, to=data)
        a.ret(data)
        functions.append(a.finish())
    for length, codes in zip(lengths, machine_code(functions, isa, tmp_path), strict=True):
        assert [run(code, isa, [], 3)[0] for code in codes] == [DATA + 2 * length] * 2


@pytest.mark.parametrize("isa", ["thumb1", "thumb2"])
def test_code_is_entered_at_any_piece_however_long_the_others_are(isa, tmp_path):
    a, pieces, lengths = assembler(isa), Entries(4), [3, 1, 0, 7]
    data, skipped = a.arguments("data", "skipped")
    a.jump(a.entry(pieces, skipped), pieces.labels)
    for number in a.pieces(pieces):
        for _ in range(lengths[number]):
            a.add(data, 1, to=data)
    a.ret(data)
    for code in machine_code([a.finish()], isa, tmp_path)[0]:
        assert [run(code, isa, [], n)[0] - DATA for n in range(5)] == [11, 8, 7, 7, 0]


def hand_written_kernels(isa, random):
    for values, bits, signs in (
        (0, 8, False),
        (0, 16, False),
        (16, 8, False),
        (16, 8, True),
        *[(16, 16, False)] * (isa != "thumb1"),  # which has tiles for these
        (0, 4, False),
        (16, 4, True),
    ):
        vectors = isa == "helium" and not values and bits > 4
        words = random.choice([1, 2, 3, 7, 75, 4000]) * (4 if vectors else 1)
        yield RowKernel("rows", "", values, bits, signs, words, random.choice([1, 36, 96]), vectors)
    for bits, sum_bits in ((8, 32), (16, 32), (16, 64)):
        yield TileKernel("tiles", "", 16, bits, sum_bits, paired=isa != "thumb1" and random.random() < 0.5)
    yield from (MOMENTS, Sweep.of(20, 2**27 + 5)) * (isa == "dsp")


@pytest.mark.parametrize("isa", ["thumb1", "dsp", "helium"])
def test_hand_written_kernels_of_any_shape_build_with_both_compilers(isa, tmp_path):
    kernels = [k for seed in range(1 if isa == "helium" else 2) for k in hand_written_kernels(isa, random.Random(seed))]
    functions = [tuned(kernel, Tuning(INSTRUCTION_SETS[isa])).function for kernel in kernels]
    machine_code(functions, isa, tmp_path)
    assert isa == "thumb1" or not any(function.spilled for function in functions)


def test_short_conditions_become_it_blocks_and_seldom_code_follows_the_return():
    a = assembler("dsp")
    x, y = a.arguments("x", "y")
    a.cmp(x, y)
    with a.when("lt"):
        a.add(x, 1, to=x)
    with a.otherwise():
        a.mov(y, to=x)
    with a.seldom("eq"):
        a.constant(0, to=x)
    a.ret(x)
    expected = "cmp r0, r1; ite lt; addlt r0, r0, #1; movge r0, r1; beq 2f; 1:; bx lr; 2:; movs r0, #0; b 1b"
    assert "; ".join(text(a.finish())) == expected


def test_loads_gather_in_bursts_that_the_registers_hold(tmp_path):
    a = assembler("dsp")
    pointer, scale = a.arguments("pointer", "scale")
    with a.bursts():
        for _ in range(20):
            a.store(a.mul(a.load(Address(pointer)), scale), Address(pointer, advance=4))
    function = a.finish(spill=False)
    loads = "".join("L" if line.startswith("ldr") else " " for line in text(function)).split()
    assert [len(burst) for burst in loads] == [12, 8]
    assert run(machine_code([function], "dsp", tmp_path)[0][0], "dsp", range(20), 3)[1] == list(range(0, 60, 3))


def accumulate(isa, count):
    a = assembler(isa)
    (pointer,) = a.arguments("pointer")
    totals = [a.constant(0, f"total{n}") for n in range(count)]
    with a.count_down(a.constant(9), 9):
        for total in totals + totals[1:]:
            a.add(total, a.load(Address(pointer, advance=4)), to=total)
    for total in totals:
        a.store(total, Address(pointer, advance=4))
    return a


@pytest.mark.parametrize("isa", ["thumb1", "thumb2"])
def test_every_register_is_used_before_the_least_used_value_is_spilled(isa):
    assert accumulate(isa, 11).finish(spill=False).spilled == ()
    assert len(accumulate(isa, 12).finish().spilled) == 1
    with pytest.raises(OutOfRegistersError):
        accumulate(isa, 12).finish(spill=False)


def test_mistakes_are_refused():
    def finish(isa, write):
        a = assembler(isa)
        write(a, *a.arguments("x"))
        a.finish()

    def overwrites_flags(a, x):
        a.cmp(x, 0)
        a.eor(x, x, to=x)
        a.branch(end := Label(), "eq")
        a.place(end)

    finish("thumb2", overwrites_flags)
    for isa, write, message in [
        ("thumb1", overwrites_flags, "would overwrite flags"),
        ("thumb2", lambda a, x: a.add(x, Value("unset")), "read before it is written.*unset"),
        ("thumb2", lambda a, x: a.adc(x, x), "flags may be read before"),
        ("thumb2", lambda a, x: a.smlabb(x, x, x), "Thumb-2 has no smlabb"),
        ("dsp", lambda a, x: a.smlabb(x, x), "takes 4 operands"),
    ]:
        with pytest.raises(AssemblyError, match=message):
            finish(isa, write)
