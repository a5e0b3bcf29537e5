/* What the harness needs from a board. A port is one source file that defines these functions. */
#ifndef NTC_PORT_H
#define NTC_PORT_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NTC_BAUD 115200u

/* What the harness reports. It starts as the board file's; ntc_port_init corrects it if the processor has another. */
extern uint32_t ntc_clock_hz;

void ntc_port_init(void);

/* Both wait until they can go on. */
uint8_t ntc_port_get(void);
void ntc_port_put(uint8_t byte);

#ifdef __cplusplus
}
#endif

#endif
