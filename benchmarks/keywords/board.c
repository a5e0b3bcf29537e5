/* A board for examples/keywords/main.c, whose microphone is the 16-bit samples of standard input. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

void block_ready(void);
static int16_t *halves;
static uint32_t half, filled;

void microphone_start(int16_t *buffer, uint32_t samples, uint32_t rate_hz)
{
    halves = buffer;
    half = samples / 2;
    printf("%u\n", rate_hz);
}

void wait_for_interrupt(void)
{
    if (fread(halves + filled++ % 2 * half, 2, half, stdin) < half) {
        exit(0);
    }
    block_ready();
}

void on_keyword(const char *name) { puts(name); }
void on_trouble(uint32_t flags, uint32_t lost_blocks) { printf("flags %u, lost %u\n", flags, lost_blocks); }
