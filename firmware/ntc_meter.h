/* Measures cycles and stack on a Cortex-M. */
#ifndef NTC_METER_H
#define NTC_METER_H

#include <stdint.h>

enum { NTC_COUNTER_NONE = 0, NTC_COUNTER_DWT = 1 };

/* Starts the cycle counter, and returns NTC_COUNTER_NONE if it does not move. */
uint8_t ntc_meter_start(void);

uint32_t ntc_meter_cpuid(void);
uint32_t ntc_meter_cycles(void);

/* Fills the free stack with a pattern. */
void ntc_meter_paint(void);

/* The bytes below top that have been written since. */
uint32_t ntc_meter_stack_used(uintptr_t top);

static inline __attribute__((always_inline)) uintptr_t ntc_meter_sp(void)
{
    uintptr_t sp;
    __asm__ volatile("mov %0, sp" : "=r"(sp));
    return sp;
}

#endif
