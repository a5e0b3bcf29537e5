#include "ntc_meter.h"

#include "ntc_board.h"

#define DWT_CTRL (*(volatile uint32_t *)0xE0001000u)
#define DWT_CYCCNT (*(volatile uint32_t *)0xE0001004u)
#define DWT_LAR (*(volatile uint32_t *)0xE0001FB0u)
#define SYST_CSR (*(volatile uint32_t *)0xE000E010u)
#define SYST_RVR (*(volatile uint32_t *)0xE000E014u)
#define SYST_CVR (*(volatile uint32_t *)0xE000E018u)
#define CPUID (*(volatile uint32_t *)0xE000ED00u)
#define DEMCR (*(volatile uint32_t *)0xE000EDFCu)

#define DWT_CYCCNTENA 1u
#define DWT_NOCYCCNT (1u << 25)
#define DWT_UNLOCK 0xC5ACCE55u /* a Cortex-M7 needs this; other cores ignore it */
#define DEMCR_TRCENA (1u << 24)
#define CSR_ENABLE 1u
#define CSR_TICKINT 2u
#define CSR_CORE_CLOCK 4u
#define CSR_COUNTFLAG (1u << 16)
#define SYSTICK_BITS 24u
#define SYSTICK_MAX ((1u << SYSTICK_BITS) - 1u)
#define PAINT 0xA5C3E187u

/* A framework owns the interrupts and the stack, so there the meter masks the one and borrows from the other. */
#if NTC_BARE_METAL
extern uint32_t ntc_stack_limit[];
#define STACK_LIMIT(top) ntc_stack_limit
#define COUNT_WRAPS CSR_TICKINT
#define MASK_INTERRUPTS 0u
#else
#define STACK_LIMIT(top) ((top) - 256)
#define COUNT_WRAPS 0u
#define MASK_INTERRUPTS 1u
#endif

static uint32_t counter;
static volatile uint32_t wraps;

void ntc_meter_on_wrap(void)
{
    wraps++;
}

uint32_t ntc_meter_cpuid(void)
{
    return CPUID;
}

uint32_t ntc_meter_now(void)
{
    if (counter == NTC_COUNTER_DWT) {
        return DWT_CYCCNT;
    }
    uint32_t before, ticks;
    do {
        before = wraps;
        ticks = (0u - SYST_CVR) & SYSTICK_MAX;
    } while (before != wraps);
    return before << SYSTICK_BITS | ticks;
}

#define LOOP(additions)                                                                       \
    uint32_t passes = 4096, sum = 0;                                                          \
    __asm__ volatile(".syntax unified\n 1: .rept " #additions "\n adds %1, #1\n .endr\n"      \
                     "subs %0, #1\n bne 1b\n"                                                 \
                     : "+l"(passes), "+l"(sum) : : "cc")

void ntc_meter_short_loop(void)
{
    LOOP(0);
}

void ntc_meter_long_loop(void)
{
    LOOP(8);
}

static void nothing(void)
{
}

/* Leaves SysTick as it was, since a framework may keep its time with it. The pointer is volatile so that the
 * code around the call is the same for any work. */
static __attribute__((noinline)) ntc_cost_t measure(void (*volatile work)(void))
{
    ntc_cost_t cost;
    uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    volatile uint32_t *word;
    for (word = STACK_LIMIT(top); (uintptr_t)word < (uintptr_t)top; word++) {
        *word = PAINT;
    }

    wraps = 0;
    if (counter == NTC_COUNTER_DWT) {
        const uint32_t start = DWT_CYCCNT;
        work();
        cost.ticks = DWT_CYCCNT - start;
    } else {
        const uint32_t control = SYST_CSR, reload = SYST_RVR;
        SYST_CSR = CSR_CORE_CLOCK;
        SYST_RVR = SYSTICK_MAX;
        SYST_CVR = 0;
        SYST_CSR = CSR_CORE_CLOCK | COUNT_WRAPS | CSR_ENABLE;
        work();
        SYST_CSR = CSR_CORE_CLOCK;
        __asm__ volatile("dsb\n isb" ::: "memory"); /* takes a wrap that is still pending */
        const int lost = ((SYST_CSR & CSR_COUNTFLAG) && wraps == 0) || wraps >> (32u - SYSTICK_BITS);
        cost.ticks = lost ? NTC_UNKNOWN : wraps << SYSTICK_BITS | ((0u - SYST_CVR) & SYSTICK_MAX);
        SYST_RVR = reload;
        SYST_CVR = 0;
        SYST_CSR = control;
    }

    for (word = STACK_LIMIT(top); (uintptr_t)word < (uintptr_t)top && *word == PAINT; word++) {
    }
    cost.stack_bytes = wraps || word == STACK_LIMIT(top) ? NTC_UNKNOWN : (uint32_t)((uintptr_t)top - (uintptr_t)word);
    return cost;
}

ntc_cost_t ntc_meter_measure(void (*work)(void))
{
    uint32_t masked;
    __asm__ volatile("mrs %0, primask" : "=r"(masked));
    __asm__ volatile("msr primask, %0" : : "r"(masked | MASK_INTERRUPTS) : "memory");
    const ntc_cost_t idle = measure(nothing);
    ntc_cost_t cost = measure(work);
    __asm__ volatile("msr primask, %0" : : "r"(masked) : "memory");

    if (cost.ticks != NTC_UNKNOWN) {
        cost.ticks = cost.ticks > idle.ticks ? cost.ticks - idle.ticks : 0;
    }
    return cost;
}

uint32_t ntc_meter_start(void)
{
    counter = NTC_COUNTER_SYSTICK;
#ifdef __thumb2__ /* the smaller cores never have the DWT's counter */
    DEMCR |= DEMCR_TRCENA;
    DWT_LAR = DWT_UNLOCK;
    if (!(DWT_CTRL & DWT_NOCYCCNT)) {
        DWT_CTRL |= DWT_CYCCNTENA;
        counter = NTC_COUNTER_DWT;
        if (ntc_meter_measure(ntc_meter_short_loop).ticks == 0) {
            counter = NTC_COUNTER_DWT_IS_DEAD;
        }
    }
#endif
    return counter;
}
