#include "ntc_meter.h"

#define CPUID (*(volatile uint32_t *)0xE000ED00u)
#define DEMCR (*(volatile uint32_t *)0xE000EDFCu)
#define DWT_CTRL (*(volatile uint32_t *)0xE0001000u)
#define DWT_CYCCNT (*(volatile uint32_t *)0xE0001004u)

#define DEMCR_TRCENA (1u << 24)
#define DWT_CYCCNTENA 1u
#define PAINT 0xA5C3E187u

extern uint32_t ntc_stack_limit[];

/* Never inlined: the virtual board counts whole blocks of code, and this gives each reading its own. */
__attribute__((noinline)) uint32_t ntc_meter_cycles(void)
{
    return DWT_CYCCNT;
}

uint8_t ntc_meter_start(void)
{
    DEMCR |= DEMCR_TRCENA;
    DWT_CTRL |= DWT_CYCCNTENA;
    const uint32_t first = ntc_meter_cycles();
    return ntc_meter_cycles() != first ? NTC_COUNTER_DWT : NTC_COUNTER_NONE;
}

uint32_t ntc_meter_cpuid(void)
{
    return CPUID;
}

void ntc_meter_paint(void)
{
    const uintptr_t top = ntc_meter_sp();
    for (volatile uint32_t *word = ntc_stack_limit; (uintptr_t)word < top; word++) {
        *word = PAINT;
    }
}

uint32_t ntc_meter_stack_used(uintptr_t top)
{
    const volatile uint32_t *word = ntc_stack_limit;
    while ((uintptr_t)word < top && *word == PAINT) {
        word++;
    }
    return (uint32_t)(top - (uintptr_t)word);
}
