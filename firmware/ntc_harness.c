/* Runs the model on the host's commands, and reports on it. docs/protocol.md defines the messages. */
#include "ntc_link.h"
#include "ntc_meter.h"
#include "ntc_model.h"
#include "ntc_port.h"

#define PROTOCOL_VERSION 1u

enum { HELLO = 1, RESET = 2, CONTROL = 3, STEP = 4, STATE = 5 };
enum { OK = 0, DAMAGED = 1, WRONG_VERSION = 2, BAD_REQUEST = 3, NOT_RESET = 4 };

/* The wire is little-endian, like the processor, so a request is read in place. */
typedef struct {
    uint8_t version, sequence, command, reserved;
    union {
        ntc_input_t input[NTC_INPUT_LENGTH];
        struct {
            uint32_t number;
            int32_t value;
        } control;
    } body;
    uint8_t room_for_crc[NTC_CRC_BYTES];
} request_t;

#define HEADER_BYTES 4u

typedef struct {
    uint32_t index, zeros, words_to_send, crc;
} report_t;

ntc_state_t ntc_state; /* not static: its size is read from the ELF */
static ntc_output_t output[NTC_OUTPUTS];
static request_t request;
static uint32_t step_cycles, step_stack;
static uint8_t counter, was_reset;

static __attribute__((noinline)) void measured_step(void)
{
    const uintptr_t top = ntc_meter_sp();
    ntc_meter_paint();
    const uint32_t idle = ntc_meter_cycles();
    const uint32_t start = ntc_meter_cycles();
    ntc_model_step(&ntc_state, request.body.input, output);
    const uint32_t end = ntc_meter_cycles();
    step_cycles = (end - start) - (start - idle);
    step_stack = ntc_meter_stack_used(top);
}

static void add_to_crc(report_t *report, int32_t word)
{
    for (uint32_t shift = 0; shift < 32; shift += 8) {
        report->crc = ntc_crc(report->crc, (uint8_t)((uint32_t)word >> shift));
    }
}

static void report_word(void *context, int32_t word)
{
    report_t *const report = context;
    add_to_crc(report, word);
    if (report->index++ >= report->words_to_send) {
        return;
    }
    if (word == 0) {
        report->zeros++;
        return;
    }
    ntc_send_varint(report->zeros);
    ntc_send_varint(word < 0 ? ~((uint32_t)word << 1) : (uint32_t)word << 1);
    report->zeros = 0;
}

/* The step's output, the leading words of the canonical state, and the CRC of the whole state. */
static void send_report(uint32_t state_words)
{
    report_t report = {0, 0, NTC_OUTPUTS + state_words, 0};
    ntc_send_word(step_cycles);
    ntc_send_word(step_stack);
    for (uint32_t j = 0; j < NTC_OUTPUTS; j++) {
        report_word(&report, output[j]);
    }
    report.crc = 0;
    ntc_model_export(&ntc_state, report_word, &report);
    ntc_send_word(report.crc);
}

static void send_hello(void)
{
    ntc_send_word((uint32_t)NTC_HASH);
    ntc_send_word((uint32_t)(NTC_HASH >> 32));
    ntc_send_word(ntc_meter_cpuid());
    ntc_send_word(counter);
    ntc_send_word(sizeof ntc_state);
    ntc_send_word(NTC_OUTPUTS);
    ntc_send_word(NTC_SIGNAL_WORDS);
    ntc_send_word(NTC_STATE_WORDS);
}

static uint8_t status_of(uint32_t length)
{
    if (length < HEADER_BYTES) {
        return DAMAGED;
    }
    if (request.version != PROTOCOL_VERSION) {
        return WRONG_VERSION;
    }
    const uint32_t body = request.command == STEP      ? sizeof request.body.input
                          : request.command == CONTROL ? sizeof request.body.control
                                                       : 0;
    if (request.command < HELLO || request.command > STATE || length != HEADER_BYTES + body) {
        return BAD_REQUEST;
    }
    return request.command > RESET && !was_reset ? NOT_RESET : OK;
}

static void serve(int repeated)
{
    switch (request.command) {
    case HELLO:
        send_hello();
        break;
    case RESET:
        ntc_model_init(&ntc_state);
        was_reset = 1;
        break;
#ifdef ntc_model_control
    case CONTROL:
        ntc_model_control(&ntc_state, request.body.control.number, request.body.control.value);
        break;
#endif
    case STEP:
        if (!repeated) {
            measured_step();
        }
        send_report(NTC_SIGNAL_WORDS);
        break;
    case STATE:
        send_report(NTC_STATE_WORDS);
        break;
    default:
        break;
    }
}

int main(void)
{
    uint8_t last_sequence = 0;

    ntc_port_init();
    counter = ntc_meter_start();
    for (;;) {
        const uint8_t status = status_of(ntc_receive((uint8_t *)&request, sizeof request));
        ntc_send_byte(PROTOCOL_VERSION);
        ntc_send_byte(request.sequence);
        ntc_send_byte(status);
        if (status == OK) {
            serve(request.sequence == last_sequence);
            last_sequence = request.sequence;
        }
        ntc_send_end();
    }
}
