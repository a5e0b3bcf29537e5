/* STM32F4 Nucleo-64 boards: USART2 on PA2 and PA3, which lead to the ST-LINK's serial port.
 * The PLL makes the clock from the internal oscillator, so no crystal is needed. The supply must be 2.7 V or more.
 * Addresses, bits and limits are those of ST's stm32f446xx.h, stm32f411xe.h and stm32f401xe.h, and the order is that
 * of ST's HAL. */
#include "ntc_board.h"
#include "ntc_port.h"

#define RCC_CR (*(volatile uint32_t *)0x40023800u)
#define RCC_PLLCFGR (*(volatile uint32_t *)0x40023804u)
#define RCC_CFGR (*(volatile uint32_t *)0x40023808u)
#define RCC_AHB1ENR (*(volatile uint32_t *)0x40023830u)
#define RCC_APB1ENR (*(volatile uint32_t *)0x40023840u)
#define FLASH_ACR (*(volatile uint32_t *)0x40023C00u)
#define PWR_CR (*(volatile uint32_t *)0x40007000u)
#define PWR_CSR (*(volatile uint32_t *)0x40007004u)
#define GPIOA_MODER (*(volatile uint32_t *)0x40020000u)
#define GPIOA_PUPDR (*(volatile uint32_t *)0x4002000Cu)
#define GPIOA_AFRL (*(volatile uint32_t *)0x40020020u)
#define USART2_SR (*(volatile uint32_t *)0x40004400u)
#define USART2_DR (*(volatile uint32_t *)0x40004404u)
#define USART2_BRR (*(volatile uint32_t *)0x40004408u)
#define USART2_CR1 (*(volatile uint32_t *)0x4000440Cu)

#define CR_HSION (1u << 0)
#define CR_HSIRDY (1u << 1)
#define CR_PLLON (1u << 24)
#define CR_PLLRDY (1u << 25)
#define PLLCFGR_M_N_P_SOURCE_Q 0x0F437FFFu
#define CFGR_SW 3u
#define CFGR_SW_PLL 2u
#define CFGR_SWS (3u << 2)
#define CFGR_SWS_PLL (2u << 2)
#define CFGR_DIVIDERS 0xFCF0u
#define ACR_LATENCY 0xFu
#define ACR_PREFETCH_AND_CACHES (7u << 8)
#define PWR_VOS_SCALE_1 (3u << 14)
#define PWR_VOSRDY (1u << 14)
#define PWR_OVERDRIVE (1u << 16)        /* ODEN in PWR_CR, ODRDY in PWR_CSR */
#define PWR_OVERDRIVE_SWITCH (1u << 17) /* ODSWEN and ODSWRDY */
#define APB1ENR_PWREN (1u << 28)
#define AHB1ENR_GPIOAEN (1u << 0)
#define APB1ENR_USART2EN (1u << 17)
#define SR_RXNE (1u << 5)
#define SR_TXE (1u << 7)
#define CR1_RE (1u << 2)
#define CR1_TE (1u << 3)
#define CR1_UE (1u << 13)

#define HSI_HZ 16000000u
#define MHZ (NTC_CLOCK_HZ / 1000000u)
#define PLL_M 16u /* 1 MHz goes in */
#define PLL_P (MHZ >= 96u ? 2u : MHZ >= 48u ? 4u : MHZ >= 32u ? 6u : 8u) /* the VCO makes 192 to 432 MHz */
#define PLL_Q 9u /* at most 48 MHz */
#define WAIT_STATES ((MHZ - 1u) / 30u)
#define APB1_SHIFT (MHZ > 84u ? 2u : MHZ > 42u ? 1u : 0u) /* to 42 MHz, or to 45 on the chips that reach 180 */
#define APB2_SHIFT (MHZ > 84u ? 1u : 0u)
#define APB_DIVIDER(shift) ((shift) ? 3u + (shift) : 0u)
#define POLLS 50000u /* more than 10 ms at 16 MHz; ST's HAL gives the PLL 2 ms */

static int becomes(volatile const uint32_t *reg, uint32_t mask, uint32_t value)
{
    for (uint32_t k = 0; k < POLLS; k++) {
        if ((*reg & mask) == value) {
            return 1;
        }
    }
    return 0;
}

/* As after a reset. A boot loader may have left another clock. */
static void run_on_oscillator(void)
{
    RCC_CR |= CR_HSION;
    (void)becomes(&RCC_CR, CR_HSIRDY, CR_HSIRDY);
    RCC_CFGR &= ~CFGR_SW;
    (void)becomes(&RCC_CFGR, CFGR_SWS, 0);
    RCC_CFGR &= ~CFGR_DIVIDERS;
    RCC_CR &= ~CR_PLLON;
    (void)becomes(&RCC_CR, CR_PLLRDY, 0);
    FLASH_ACR = 0;
}

static int enable_power(uint32_t bit)
{
    PWR_CR |= bit;
    return becomes(&PWR_CSR, bit, bit);
}

/* 0 if a step does not finish. */
static int run_on_pll(void)
{
    RCC_APB1ENR |= APB1ENR_PWREN;
    (void)RCC_APB1ENR;
    if (MHZ > 84u) {
        PWR_CR |= PWR_VOS_SCALE_1; /* only while the PLL is off */
    }
    RCC_PLLCFGR = (RCC_PLLCFGR & ~PLLCFGR_M_N_P_SOURCE_Q) | PLL_M | MHZ * PLL_P << 6 | (PLL_P / 2u - 1u) << 16 | PLL_Q << 24;
    RCC_CR |= CR_PLLON;
    if (!becomes(&RCC_CR, CR_PLLRDY, CR_PLLRDY) || !becomes(&PWR_CSR, PWR_VOSRDY, PWR_VOSRDY)) {
        return 0;
    }
    if (MHZ > 168u && !(enable_power(PWR_OVERDRIVE) && enable_power(PWR_OVERDRIVE_SWITCH))) {
        return 0;
    }
    FLASH_ACR = ACR_PREFETCH_AND_CACHES | WAIT_STATES;
    if (!becomes(&FLASH_ACR, ACR_LATENCY, WAIT_STATES)) {
        return 0;
    }
    RCC_CFGR |= APB_DIVIDER(APB1_SHIFT) << 10 | APB_DIVIDER(APB2_SHIFT) << 13;
    for (volatile uint32_t k = 0; k < 16u; k++) { /* the dividers take up to 16 cycles */
    }
    RCC_CFGR |= CFGR_SW_PLL;
    return becomes(&RCC_CFGR, CFGR_SWS, CFGR_SWS_PLL);
}

void ntc_port_init(void)
{
    uint32_t apb1_hz = NTC_CLOCK_HZ >> APB1_SHIFT;
    run_on_oscillator();
    if (NTC_CLOCK_HZ != HSI_HZ && !run_on_pll()) {
        run_on_oscillator();
        ntc_clock_hz = apb1_hz = HSI_HZ;
    }

    RCC_AHB1ENR |= AHB1ENR_GPIOAEN;
    RCC_APB1ENR |= APB1ENR_USART2EN;
    (void)RCC_APB1ENR; /* a peripheral answers only some cycles after its clock starts */

    GPIOA_AFRL = (GPIOA_AFRL & ~0xFF00u) | 0x7700u; /* pins 2 and 3: function 7 */
    GPIOA_PUPDR = (GPIOA_PUPDR & ~0xC0u) | 0x40u;   /* pin 3: pulled up, so that an open line is idle */
    GPIOA_MODER = (GPIOA_MODER & ~0xF0u) | 0xA0u;   /* pins 2 and 3: alternate function */

    USART2_BRR = (apb1_hz + NTC_BAUD / 2) / NTC_BAUD;
    USART2_CR1 = CR1_UE | CR1_TE | CR1_RE;
}

/* Reading SR and then DR also clears an overrun. */
uint8_t ntc_port_get(void)
{
    while (!(USART2_SR & SR_RXNE)) {
    }
    return (uint8_t)USART2_DR;
}

void ntc_port_put(uint8_t byte)
{
    while (!(USART2_SR & SR_TXE)) {
    }
    USART2_DR = byte;
}
