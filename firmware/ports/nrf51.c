/* The first BBC micro:bit, as QEMU models it. The real nRF51 needs its pins and clock set up as well. */
#include "ntc_port.h"

#define UART(offset) (*(volatile uint32_t *)(0x40002000u + (offset)))
#define TASKS_STARTRX UART(0x000u)
#define TASKS_STARTTX UART(0x008u)
#define EVENTS_RXDRDY UART(0x108u)
#define EVENTS_TXDRDY UART(0x11Cu)
#define ENABLE UART(0x500u)
#define RXD UART(0x518u)
#define TXD UART(0x51Cu)

#define ENABLED 4u

void ntc_port_init(void)
{
    ENABLE = ENABLED;
    TASKS_STARTRX = 1;
    TASKS_STARTTX = 1;
}

uint8_t ntc_port_get(void)
{
    while (!EVENTS_RXDRDY) {
    }
    EVENTS_RXDRDY = 0; /* before the read, which sets it again if more is waiting */
    return (uint8_t)RXD;
}

void ntc_port_put(uint8_t byte)
{
    TXD = byte;
    while (!EVENTS_TXDRDY) {
    }
    EVENTS_TXDRDY = 0;
}
