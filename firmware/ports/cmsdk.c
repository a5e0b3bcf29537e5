/* Arm's MPS2 and MPS3 boards, as QEMU and ntc's virtual board model them: a CMSDK APB UART. */
#include "ntc_board.h"
#include "ntc_port.h"

extern volatile struct {
    uint32_t data, state, control, interrupts, divider;
} ntc_uart; /* link.ld gives its address */

#define STATE_TX_FULL 1u
#define STATE_RX_FULL 2u
#define CONTROL_TX_AND_RX 3u

void ntc_port_init(void)
{
    ntc_uart.divider = NTC_CLOCK_HZ / NTC_BAUD;
    ntc_uart.control = CONTROL_TX_AND_RX;
}

uint8_t ntc_port_get(void)
{
    while (!(ntc_uart.state & STATE_RX_FULL)) {
    }
    return (uint8_t)ntc_uart.data;
}

void ntc_port_put(uint8_t byte)
{
    while (ntc_uart.state & STATE_TX_FULL) {
    }
    ntc_uart.data = byte;
}
