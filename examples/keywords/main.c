/* Listens for keywords. A DMA channel fills one half of `blocks` while the network takes the other. */
#include "keywords.h"

/* Your board's part. The microphone gives signed 16-bit samples, and fills the buffer again and again.
 * Its interrupt calls block_ready each time that a half is full. */
void microphone_start(int16_t *buffer, uint32_t samples, uint32_t rate_hz);
void wait_for_interrupt(void);
void on_keyword(const char *name);
void on_trouble(uint32_t flags, uint32_t lost_blocks);
void block_ready(void);

static keywords_state_t state;
static keywords_input_t blocks[2][KEYWORDS_INPUT_LENGTH];
static volatile uint32_t blocks_filled;

void block_ready(void)
{
    blocks_filled++;
}

int main(void)
{
    static const char *const names[] = KEYWORDS_CLASS_NAMES;
    keywords_output_t output[KEYWORDS_OUTPUTS];
    uint32_t blocks_taken = 0;

    keywords_init(&state);
    microphone_start(blocks[0], 2 * KEYWORDS_INPUT_LENGTH, KEYWORDS_SAMPLE_RATE);
    for (;;) {
        while (blocks_filled == blocks_taken) {
            wait_for_interrupt(); /* it must also return if one came just before the call, as __WFE() does */
        }
        const uint32_t filled = blocks_filled, lost = filled - blocks_taken - 1;
        blocks_taken = filled;
        keywords_step(&state, blocks[(filled - 1) % 2], output);

        const int32_t keyword = keywords_detection(output);
        if (keyword != KEYWORDS_NO_DECISION) {
            on_keyword(names[keyword]);
        }
        const uint32_t flags = keywords_take_flags(&state);
        if (flags != 0 || lost != 0) {
            on_trouble(flags, lost);
        }
    }
}
