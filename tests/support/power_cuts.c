/* Cuts the power at every byte that a save erases or writes, and restarts. Prints what it counted. */
#include <assert.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/net.h"

#define SLOT (NET_SLOT_BYTES + 40)

typedef struct {
    uint8_t slots[2][SLOT];
    long budget;        /* bytes until the power fails; below 0, never */
    int needs_erase;    /* NOR flash; otherwise EEPROM, whose erase does nothing */
    int unreadable[2];
    int drops_writes;
    long reads, glitch; /* so far, and the number of the one that fails, from 1 */
    net_state_t *running; /* if any, it takes a step during each write */
} chip_t;

static chip_t chip;
static jmp_buf power_cut;
static const net_input_t input[NET_INPUT_LENGTH] = {NET_INPUT_MAX, NET_INPUT_MIN};
static net_output_t output[NET_OUTPUTS];

static void put(uint8_t *cell, uint8_t value)
{
    if (chip.budget-- == 0) {
        *cell = (uint8_t)(*cell ^ ((*cell ^ value) & rand())); /* some of the bits got there */
        longjmp(power_cut, 1);
    }
    *cell = value;
}

static int chip_read(void *context, uint32_t slot, uint32_t offset, void *data, uint32_t bytes)
{
    assert(context == &chip && offset + bytes <= SLOT);
    memcpy(data, &chip.slots[slot][offset], bytes);
    return ++chip.reads == chip.glitch || chip.unreadable[slot];
}

static int chip_write(void *context, uint32_t slot, uint32_t offset, const void *data, uint32_t bytes)
{
    assert(context == &chip && offset + bytes <= SLOT && offset % NET_FLASH_BLOCK == 0 && bytes == NET_FLASH_BLOCK);
    assert((uintptr_t)data % 4 == 0);
    if (chip.running) {
        net_step(chip.running, input, output);
    }
    for (uint32_t k = 0; k < bytes && !chip.drops_writes; k++) {
        assert(!chip.needs_erase || chip.slots[slot][offset + k] == 0xFF);
        put(&chip.slots[slot][offset + k], ((const uint8_t *)data)[k]);
    }
    return 0;
}

static int chip_erase(void *context, uint32_t slot)
{
    assert(context == &chip);
    for (uint32_t k = 0; k < SLOT && chip.needs_erase; k++) {
        put(&chip.slots[slot][SLOT - 1 - k], 0xFF); /* from the end, so the sequence number lasts longest */
    }
    return 0;
}

static const net_flash_t flash = {chip_read, chip_write, chip_erase, &chip, SLOT};
static net_state_t states[6]; /* the first is the initial state */

/* Which of the states a restart gives. */
static int restarted(void)
{
    static net_state_t state;
    uint8_t got[NET_CHECKPOINT_BYTES], known[NET_CHECKPOINT_BYTES];
    net_init(&state);
    const net_status_t status = net_restore(&state, &flash);
    net_save(&state, got);
    for (int k = 0; k < 6; k++) {
        net_save(&states[k], known);
        if (memcmp(got, known, sizeof got) == 0) {
            assert((status == NET_OK) == (k > 0));
            return k;
        }
    }
    abort();
}

static int finishes(int k, long budget)
{
    chip.budget = budget;
    if (setjmp(power_cut)) {
        return 0;
    }
    assert(net_store(&states[k], &flash) == NET_OK);
    return 1;
}

static void cut_every_save(int needs_erase)
{
    long olds = 0, news = 0;
    memset(&chip, 0, sizeof chip);
    memset(chip.slots, 0xFF, sizeof chip.slots);
    chip.needs_erase = needs_erase;
    for (int k = 1; k < 5; k++) {
        const chip_t before = chip;
        for (long cut = 0; chip = before, !finishes(k, cut); cut++) {
            const int found = restarted();
            assert(found == k - 1 || found == k);
            *(found == k ? &news : &olds) += 1;
            /* The next save is cut too, and the one after it is not. */
            assert(!finishes(5, rand() % (long)NET_CHECKPOINT_BYTES) && restarted() == found);
            assert(finishes(5, -1) && restarted() == 5);
        }
        assert(restarted() == k);
    }
    printf("%ld %ld ", olds, news);
}

static void fail_in_other_ways(void)
{
    net_flash_t small = flash;
    small.slot_bytes = NET_SLOT_BYTES - 1;
    assert(net_store(&states[1], &small) == NET_FLASH_FAILED && restarted() == 4);

    chip.budget = -1;
    chip.drops_writes = 1;
    assert(net_store(&states[1], &flash) == NET_FLASH_FAILED && restarted() == 4);
    chip.drops_writes = 0;

    assert(finishes(1, -1) && finishes(2, -1)); /* into slots 0 and 1 */
    chip.slots[1][NET_CHECKPOINT_BYTES / 2] ^= 4;
    assert(restarted() == 1);
    assert(finishes(3, -1) && restarted() == 3);
    for (int slot = 0; slot < 2; slot++) {
        net_state_t state = states[4];
        chip.unreadable[slot] = 1;
        assert(net_store(&state, &flash) == NET_FLASH_FAILED && net_restore(&state, &flash) == NET_FLASH_FAILED);
        assert(net_discard_foreign(&flash) == NET_FLASH_FAILED);
        chip.unreadable[slot] = 0;
        assert(restarted() == 3);
    }
}

/* Each read in turn fails once, with one save in flash and then with more. */
static void fail_every_read(void)
{
    memset(chip.slots, 0xFF, sizeof chip.slots);
    for (int k = 1; k < 4; k++) {
        assert(finishes(k, -1));
        chip.reads = 0;
        const chip_t before = chip;
        assert(restarted() == k);
        for (long glitch = chip.reads; glitch > 0; glitch--) {
            net_state_t state = states[0];
            chip = before;
            chip.glitch = glitch;
            assert(net_restore(&state, &flash) == NET_FLASH_FAILED);

            chip.reads = 0;
            chip.drops_writes = 1; /* so that erasing the wrong slot would show */
            assert(net_store(&states[5], &flash) == NET_FLASH_FAILED);
            chip.glitch = 0;
            assert(restarted() == k);
        }
        chip = before;
    }
}

static void store_while_steps_go_on(void)
{
    uint8_t saved[NET_CHECKPOINT_BYTES], later[NET_CHECKPOINT_BYTES];
    net_state_t state = states[2];
    net_save(&state, saved);
    chip.running = &state;
    assert(net_store_saved(saved, &flash) == NET_OK && restarted() == 2);
    net_save(&state, later);
    assert(memcmp(saved, later, sizeof saved) != 0);

    const chip_t before = chip;
    saved[sizeof saved / 2] ^= 1;
    assert(net_store_saved(saved, &flash) == NET_DAMAGED && memcmp(chip.slots, before.slots, sizeof chip.slots) == 0);
    chip.drops_writes = 1;
    assert(net_store_saved(later, &flash) == NET_FLASH_FAILED && restarted() == 2);
}

int main(void)
{
    net_init(&states[0]);
    for (int k = 1; k < 6; k++) {
        states[k] = states[k - 1];
        net_step(&states[k], input, output);
    }
    cut_every_save(0);
    cut_every_save(1);
    fail_in_other_ways();
    fail_every_read();
    store_while_steps_go_on();
    return 0;
}
