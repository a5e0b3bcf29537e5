/* From reset to main on any Cortex-M. No interrupt is ever enabled, so none can disturb a measurement. */
#include <stdint.h>

extern uint32_t ntc_stack_top[], ntc_data_load[], ntc_data_start[], ntc_data_end[], ntc_bss_start[], ntc_bss_end[];

int main(void);

static void halt(void)
{
    for (;;) {
    }
}

void ntc_reset(void)
{
    const uint32_t *from = ntc_data_load;
    for (uint32_t *word = ntc_data_start; word != ntc_data_end; word++) {
        *word = *from++;
    }
    for (uint32_t *word = ntc_bss_start; word != ntc_bss_end; word++) {
        *word = 0;
    }
    main();
    halt();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {ntc_stack_top, ntc_reset, halt, halt};
