/* From reset to the harness on any Cortex-M without a framework. The only interrupt is SysTick's wrap. */
#include <stdint.h>

#include "ntc_board.h"
#include "ntc_harness.h"
#include "ntc_meter.h"

#define AIRCR (*(volatile uint32_t *)0xE000ED0Cu)
#define CPACR (*(volatile uint32_t *)0xE000ED88u)

#define AIRCR_SYSTEM_RESET 0x05FA0004u
#define CPACR_FPU_AND_MVE (0xFu << 20)

extern uint32_t ntc_stack_top[], ntc_data_load[], ntc_data_start[], ntc_data_end[], ntc_bss_start[], ntc_bss_end[];
extern const uint32_t ntc_constructors_start[], ntc_constructors_end[];

__attribute__((section(".bss.ntc_stack"), used)) static uint64_t stack[NTC_STACK_BYTES / 8];

void ntc_reset(void)
{
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
    CPACR |= CPACR_FPU_AND_MVE;
    __asm__ volatile("dsb\n isb" ::: "memory");
#endif
    const uint32_t *from = ntc_data_load;
    for (uint32_t *word = ntc_data_start; (uintptr_t)word < (uintptr_t)ntc_data_end; word++) {
        *word = *from++;
    }
    for (uint32_t *word = ntc_bss_start; (uintptr_t)word < (uintptr_t)ntc_bss_end; word++) {
        *word = 0;
    }
    for (uintptr_t at = (uintptr_t)ntc_constructors_start; at < (uintptr_t)ntc_constructors_end; at += 4) {
        (*(void (*const *)(void))at)();
    }
    ntc_harness_start();
    for (;;) {
        ntc_harness_serve();
    }
}

__attribute__((used)) void ntc_after_fault(uint32_t address)
{
    ntc_harness_report_fault(address);
    AIRCR = AIRCR_SYSTEM_RESET;
    for (;;) {
    }
}

/* Takes the faulting address from the exception's frame, or 0 if the stack overflowed, and starts a new stack. */
__attribute__((naked)) static void on_fault(void)
{
    __asm__ volatile(
        "   .syntax unified\n"
        "   movs r0, #0\n"
        "   mov r1, sp\n"
        "   ldr r2, =ntc_stack_limit\n"
        "   cmp r1, r2\n"
        "   blo 1f\n"
        "   ldr r0, [r1, #24]\n"
        "1: ldr r2, =ntc_stack_top\n"
        "   mov sp, r2\n"
        "   bl ntc_after_fault\n"
        "   .ltorg\n");
}

/* The other faults are never enabled, so they arrive as hard faults. */
__attribute__((section(".vectors"), used)) const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void), (*unused[11])(void), (*systick)(void);
} ntc_vectors = {ntc_stack_top, ntc_reset, on_fault, on_fault, {0}, ntc_meter_on_wrap};
