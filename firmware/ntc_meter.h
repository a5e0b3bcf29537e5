/* Measures time and stack on a Cortex-M. */
#ifndef NTC_METER_H
#define NTC_METER_H

#include <stdint.h>

enum {
    NTC_COUNTER_DWT = 1,
    NTC_COUNTER_SYSTICK = 2,     /* the core has no DWT cycle counter */
    NTC_COUNTER_DWT_IS_DEAD = 3, /* it claims one that does not move, as emulators do; SysTick stands in */
};

#define NTC_UNKNOWN 0xFFFFFFFFu

typedef struct {
    uint32_t ticks;       /* of the counter, or NTC_UNKNOWN if it overflowed */
    uint32_t stack_bytes; /* or NTC_UNKNOWN if an interrupt shared the stack, or all that was painted was used */
} ntc_cost_t;

/* Chooses a counter, and returns its NTC_COUNTER_ number. */
uint32_t ntc_meter_start(void);

uint32_t ntc_meter_cpuid(void);

/* The cost of a call, less that of calling a function that does nothing. */
ntc_cost_t ntc_meter_measure(void (*work)(void));

/* Within a call that is being measured, the counter. */
uint32_t ntc_meter_now(void);

/* 4,096 passes of a loop of 2 and of 10 instructions. By their ticks the host tells what the counter counts. */
void ntc_meter_short_loop(void);
void ntc_meter_long_loop(void);

/* SysTick's handler, where the firmware owns the vector table. */
void ntc_meter_on_wrap(void);

#endif
