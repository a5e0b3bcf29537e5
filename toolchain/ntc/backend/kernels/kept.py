"""The kernels that keep sums from step to step: one compares two event lists, and one adds sums to sums."""

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Label, Value, lsl
from ntc.backend.layout import WORD_BYTES
from ntc.backend.synapses.kept import AddKernel, ChangesKernel

TURN_WORDS = 16  # of sums, in a turn of the loop


def write_changes(k: ChangesKernel, a: Assembler) -> None:
    changes, last, events, count = a.arguments("changes", "last", "events", "count")
    size, shift = k.event_bytes, k.event_bytes // 2
    load, store = ("ldr", "str") if k.value_bits else ("ldrh", "strh")
    end = a.add(events, lsl(count, shift), to="the end of the events")
    result, afresh, rest = a.constant(-1, "result"), Label(), Label()

    def is_the_end(event: Value) -> None:
        a.lsls(a.add(event, 1), 16, remark="0 for the index 0xFFFF")

    def listed(event: Value, cursor: Value) -> None:
        a.subs(room, 1, to=room)
        a.branch(afresh, "mi")
        a.store(event, Address(cursor, advance=size), store)

    is_the_end(a.load(Address(last), load))
    a.branch(afresh, "eq")
    room = a.subs(count, k.spared, to="room for changes")
    a.branch(afresh, "le")
    a.cmp(room, k.most)
    with a.when("gt"):
        a.constant(k.most, room)
    gone, new = a.mov(changes, to="gone"), a.add(changes, k.second_list * size, to="new")
    now, before = a.mov(events, to="now"), a.mov(last, to="before")
    with a.loop(k.sources + k.most + 1, "both lists rise") as again:
        ours, theirs = (a.load(Address(cursor, advance=size), load) for cursor in (now, before))
        a.cmp(ours, theirs)
        with a.seldom("ne"):
            if k.value_bits:
                a.cmp(a.lsl(ours, 16), lsl(theirs, 16))
            a.branch(is_gone := Label(), "hi")
            listed(ours, new)
            a.sub(before, size, to=before)
            a.cmp(now, end)
            a.branch(again, "ne")
            a.branch(rest)
            a.place(is_gone)
            listed(theirs, gone)
            a.sub(now, size, to=now)
            a.branch(again)
        a.cmp(now, end)
        a.branch(again, "ne")
    a.place(rest)
    with a.loop(k.most + 1, "the rest are gone") as again:
        is_the_end(theirs := a.load(Address(before, advance=size), load))
        a.branch(found := Label(), "eq")
        listed(theirs, gone)
        a.branch(again)
    a.place(found)
    new_bytes = a.sub(a.sub(new, changes), k.second_list * size)
    a.add(a.lsr(a.sub(gone, changes), shift), lsl(new_bytes, 16 - shift), to=result)

    a.place(afresh)
    with a.loop(k.sources * size // 8 + 1, "keeps the events for the next step") as again:
        a.store_words(a.load_words(events, 2, advance=True), last)
        a.cmp(events, end)
        a.branch(again, "lo")
    a.ret(result)


def write_add(k: AddKernel, a: Assembler) -> None:
    sums, lost, gained = a.arguments("sums", "lost", "gained")

    def change(words: int) -> None:
        with a.bursts():
            for at in range(0, words * WORD_BYTES, WORD_BYTES):
                kept = a.ssub16(a.load(Address(sums, at)), a.load(Address(lost, at)))
                a.store(a.sadd16(kept, a.load(Address(gained, at))), Address(sums, at))

    turns, rest = divmod(k.words, TURN_WORDS)
    if turns:
        with a.count_down(a.constant(turns)):
            change(TURN_WORDS)
            for pointer in (sums, lost, gained):
                a.add(pointer, TURN_WORDS * WORD_BYTES, to=pointer)
    change(rest)
