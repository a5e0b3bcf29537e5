/* Arm's MPS2 boards, as QEMU and ntc's virtual board model them: UART 0, a CMSDK APB UART. */
#include "ntc_port.h"

#define UART_DATA (*(volatile uint32_t *)0x40004000u)
#define UART_STATE (*(volatile uint32_t *)0x40004004u)
#define UART_CTRL (*(volatile uint32_t *)0x40004008u)
#define UART_BAUDDIV (*(volatile uint32_t *)0x40004010u)

#define STATE_TX_FULL 1u
#define STATE_RX_FULL 2u
#define CTRL_TX_AND_RX 3u

void ntc_port_init(void)
{
    UART_BAUDDIV = 25000000u / 115200u;
    UART_CTRL = CTRL_TX_AND_RX;
}

uint8_t ntc_port_get(void)
{
    while (!(UART_STATE & STATE_RX_FULL)) {
    }
    return (uint8_t)UART_DATA;
}

void ntc_port_put(uint8_t byte)
{
    while (UART_STATE & STATE_TX_FULL) {
    }
    UART_DATA = byte;
}
