/* The virtual board's UART and counters, as Unicorn callbacks. In Python they would run the firmware
 * some thirty times slower. machine.py mirrors the struct. */
#include <stdint.h>

#include "flash.h"

#define UART_DATA 0x0u
#define UART_STATE 0x4u
#define DWT_CYCCNT 0x1004u
#define SYST_CSR 0xE010u
#define SYST_CVR 0xE018u
#define CPUID 0xED00u
#define SYSTICK_MAX 0xFFFFFFu
#define CSR_COUNTFLAG (1u << 16)
#define IDLE_POLLS 3u /* reads of the UART's state with no byte moved, after which the firmware is waiting */
#define IT_STATE 0x0600FC00u /* in the status register */
#define TRACE_SLOTS 0x10000u

typedef struct {
    uint32_t after, start, size, count;
} passage_t;

typedef struct {
    uint64_t cycles;
    uint64_t deadline;                             /* in cycles */
    uint64_t systick;                              /* cycles for which SysTick has run since it was cleared */
    uint32_t (*price)(uint32_t address, uint32_t size);
    int (*stop)(void *engine);
    int (*read_register)(void *engine, int number, uint32_t *value);
    int (*write_register)(void *engine, int number, const uint32_t *value);
    flash_t *flash;                                /* null if it is as fast as the core */
    uint32_t *prices;                              /* by half-word of flash, then of RAM: size << 16 | cycles, or 0 */
    const uint8_t *input;
    uint8_t *output;
    passage_t *trace;                              /* room for TRACE_SLOTS / 2, or null */
    uint32_t *slots;                               /* a hash table: positions in the trace, from 1 */
    const uint16_t *owners;                        /* by half-word likewise: a part of the code, or 0; or null */
    uint64_t *spent;                               /* cycles by part */
    uint32_t flash_start, flash_bytes, ram_start, ram_bytes, refill, cpuid, pc_register, status_register;
    uint32_t input_left, output_used, output_size;
    uint32_t block_end, polls, systick_on;
    uint32_t passages, owner;
    uint32_t holding, held;                        /* a byte that came in while the firmware was sending */
    uint32_t block_start, block_price, next_line;  /* of the run of code under way; the line is the next to fetch */
} board_t;

static void count_passage(board_t *board, uint32_t start, uint32_t size)
{
    const uint32_t after = board->block_end;
    for (uint32_t slot = start + after * 31u; board->passages < TRACE_SLOTS / 2; slot++) {
        uint32_t *const position = &board->slots[slot % TRACE_SLOTS];
        if (*position == 0) {
            board->trace[board->passages] = (passage_t){after, start, size, 0};
            *position = ++board->passages;
        }
        passage_t *const passage = &board->trace[*position - 1];
        if (passage->after == after && passage->start == start && passage->size == size) {
            passage->count++;
            return;
        }
    }
}

static void spend(board_t *board, uint64_t cycles)
{
    board->cycles += cycles;
    board->systick += board->systick_on * cycles;
    if (board->owners) {
        board->spent[board->owner] += cycles;
    }
}

/* A run of code is paid for as it starts. This takes its instructions to be equally fast. */
static uint64_t time_at(const board_t *board, uint32_t address)
{
    const uint32_t size = board->block_end - board->block_start;
    const uint32_t left = address < board->block_start ? size : board->block_end - address;
    return board->cycles - (left > size ? 0 : board->block_price * left / size);
}

static void fetch_up_to(board_t *board, uint32_t end)
{
    const uint32_t line_bytes = board->flash->line_bytes;
    const int in_flash = board->block_start - board->flash_start < board->flash_bytes;
    for (; in_flash && board->next_line * line_bytes < end; board->next_line++) {
        const uint64_t now = time_at(board, board->next_line * line_bytes);
        spend(board, fetch_code(board->flash, board->next_line, now) - now);
    }
}

/* Called for each read of flash by an instruction, if the flash is slow. */
void on_constant(void *engine, int kind, uint64_t address, int size, int64_t value, board_t *board)
{
    uint32_t pc, status;
    /* To tell the PC, Unicorn 2.1 also sets the state of an IT block, and leaves it for the next run of code. */
    board->read_register(engine, (int)board->status_register, &status);
    if (status & IT_STATE) {
        status &= ~IT_STATE;
        board->write_register(engine, (int)board->status_register, &status);
    }
    board->read_register(engine, (int)board->pc_register, &pc);
    fetch_up_to(board, pc + 2);
    for (uint64_t line = address / board->flash->line_bytes; line * board->flash->line_bytes < address + size; line++) {
        const uint64_t now = time_at(board, pc);
        spend(board, load_constant(board->flash, (uint32_t)line, now) - now);
    }
}

/* Fetches what is left of the run of code that has ended. */
void end_block(board_t *board)
{
    if (board->flash && board->block_end) {
        fetch_up_to(board, board->block_end);
    }
}

/* Called before each straight run of code. Stopping here leaves the PC at the start of the run. */
void on_block(void *engine, uint64_t address, uint32_t size, board_t *board)
{
    const int in_flash = address - board->flash_start < board->flash_bytes;
    const uint64_t offset = in_flash ? address - board->flash_start : address - board->ram_start + board->flash_bytes;
    end_block(board);
    if (board->polls >= IDLE_POLLS || board->cycles >= board->deadline
        || !(in_flash || address - board->ram_start < board->ram_bytes)) {
        board->stop(engine);
        return;
    }
    uint32_t *const entry = &board->prices[offset / 2];
    if (*entry >> 16 != size) {
        *entry = size << 16 | board->price((uint32_t)address, size);
    }
    if (board->trace) {
        count_passage(board, (uint32_t)address, size);
    }
    if (board->owners) {
        /* The compiler mixes the first instructions of one part with the last of another, so the middle decides. */
        const uint16_t owner = board->owners[(offset + size / 2) / 2];
        board->owner = owner ? owner : board->owner;
    }
    board->block_price = *entry & 0xFFFFu;
    spend(board, board->block_price + (address == board->block_end ? 0 : board->refill));
    if (board->flash && address != board->block_end) {
        board->next_line = (uint32_t)address / board->flash->line_bytes;
    }
    board->block_start = (uint32_t)address;
    board->block_end = (uint32_t)address + size;
}

uint64_t uart_read(void *engine, uint64_t offset, unsigned size, board_t *board)
{
    if (offset == UART_STATE) {
        board->polls++;
        return (board->output_used == board->output_size ? 1u : 0u) | (board->input_left || board->holding ? 2u : 0u);
    }
    if (offset == UART_DATA && board->holding) {
        board->polls = board->holding = 0;
        return board->held;
    }
    if (offset == UART_DATA && board->input_left) {
        board->polls = 0;
        board->input_left--;
        return *board->input++;
    }
    return 0;
}

void uart_write(void *engine, uint64_t offset, unsigned size, uint64_t value, board_t *board)
{
    if (offset == UART_DATA && board->output_used < board->output_size) {
        board->polls = 0;
        board->output[board->output_used++] = (uint8_t)value;
        if (board->input_left) { /* a byte comes in while one goes out */
            board->held = board->holding ? board->held : *board->input;
            board->holding = 1;
            board->input++;
            board->input_left--;
        }
    }
}

uint64_t system_read(void *engine, uint64_t offset, unsigned size, board_t *board)
{
    switch (offset) {
    case DWT_CYCCNT:
        return (uint32_t)board->cycles;
    case SYST_CSR:
        return board->systick_on | (board->systick > SYSTICK_MAX ? CSR_COUNTFLAG : 0);
    case SYST_CVR:
        return -board->systick & SYSTICK_MAX;
    case CPUID:
        return board->cpuid;
    default:
        return 0;
    }
}

/* SysTick always runs through its whole range, and raises no interrupt. */
void system_write(void *engine, uint64_t offset, unsigned size, uint64_t value, board_t *board)
{
    if (offset == SYST_CSR) {
        board->systick_on = value & 1u;
    } else if (offset == SYST_CVR) {
        board->systick = 0;
    }
}
