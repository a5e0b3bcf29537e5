/* Runs the model on the host's commands, and reports on it. docs/protocol.md defines the messages. */
#ifndef NTC_HARNESS_H
#define NTC_HARNESS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

void ntc_harness_start(void);

/* Waits for one request, and answers it. */
void ntc_harness_serve(void);

/* For a fault handler: reports the fault's address to the host, and returns when a new session begins. */
void ntc_harness_report_fault(uint32_t address);

#ifdef __cplusplus
}
#endif

#endif
