/* STM32F4 Nucleo-64 boards: USART2 on PA2 and PA3, which lead to the ST-LINK's serial port.
 * The chip stays on its 16 MHz reset clock, where flash needs no wait states.
 * Addresses and bits are those of ST's STM32F446x.svd and STM32F411xx.svd. */
#include "ntc_board.h"
#include "ntc_port.h"

#define RCC_AHB1ENR (*(volatile uint32_t *)0x40023830u)
#define RCC_APB1ENR (*(volatile uint32_t *)0x40023840u)
#define GPIOA_MODER (*(volatile uint32_t *)0x40020000u)
#define GPIOA_PUPDR (*(volatile uint32_t *)0x4002000Cu)
#define GPIOA_AFRL (*(volatile uint32_t *)0x40020020u)
#define USART2_SR (*(volatile uint32_t *)0x40004400u)
#define USART2_DR (*(volatile uint32_t *)0x40004404u)
#define USART2_BRR (*(volatile uint32_t *)0x40004408u)
#define USART2_CR1 (*(volatile uint32_t *)0x4000440Cu)

#define AHB1ENR_GPIOAEN (1u << 0)
#define APB1ENR_USART2EN (1u << 17)
#define SR_RXNE (1u << 5)
#define SR_TXE (1u << 7)
#define CR1_RE (1u << 2)
#define CR1_TE (1u << 3)
#define CR1_UE (1u << 13)

void ntc_port_init(void)
{
    RCC_AHB1ENR |= AHB1ENR_GPIOAEN;
    RCC_APB1ENR |= APB1ENR_USART2EN;
    (void)RCC_APB1ENR; /* a peripheral answers only some cycles after its clock starts */

    GPIOA_AFRL = (GPIOA_AFRL & ~0xFF00u) | 0x7700u; /* pins 2 and 3: function 7 */
    GPIOA_PUPDR = (GPIOA_PUPDR & ~0xC0u) | 0x40u;   /* pin 3: pulled up, so that an open line is idle */
    GPIOA_MODER = (GPIOA_MODER & ~0xF0u) | 0xA0u;   /* pins 2 and 3: alternate function */

    USART2_BRR = (NTC_CLOCK_HZ + NTC_BAUD / 2) / NTC_BAUD;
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
