#include "ntc_harness.h"

#include "ntc_board.h"
#include "ntc_link.h"
#include "ntc_meter.h"
#include "ntc_model.h"
#include "ntc_port.h"

#define PROTOCOL_VERSION 1u
#define HEADER_BYTES 4u
#define CALIBRATIONS 3u
#define PIECE_BYTES 256u /* of a checkpoint, in one LOAD */
#define NOTHING_WANTED 0xFFFFFFFFu
#define UNKNOWN_COMMAND 0xFFFFFFFFu /* as the length of its body, which no request has */

enum { HELLO = 1, RESET = 2, CONTROL = 3, STEP = 4, STATE = 5, CLEAR = 6, LEARN = 7, SAVE = 8, LOAD = 9, BUILD = 10 };
enum { OK = 0, DAMAGED = 1, WRONG_VERSION = 2, BAD_REQUEST = 3, NOT_RESET = 4, HARD_FAULT = 5 };

/* The wire is little-endian, like the processor, so a request is read in place. */
typedef struct {
    uint8_t version, command;
    uint16_t sequence;
    union {
        ntc_input_t input[NTC_INPUT_LENGTH];
        struct {
            uint32_t number;
            int32_t value;
        } control;
#ifdef ntc_model_learn
        int32_t label;
#endif
#ifdef ntc_model_clear
        struct {
            uint32_t length, offset;
            uint8_t bytes[PIECE_BYTES];
        } piece;
#endif
    } body;
    uint8_t room_for_crc[NTC_CRC_BYTES];
} request_t;

typedef struct {
    uint32_t index, zeros, words_to_send, crc;
} report_t;

#if NTC_BARE_METAL
extern const uint8_t ntc_model_start[], ntc_model_end[], ntc_model_copy_start[], ntc_model_copy_end[];
#define NTC_COPIED_BYTES ((uint32_t)((uintptr_t)ntc_model_copy_end - (uintptr_t)ntc_model_copy_start))
#define MODEL_FLASH_BYTES ((uint32_t)((uintptr_t)ntc_model_end - (uintptr_t)ntc_model_start) + NTC_COPIED_BYTES)
#else
#define MODEL_FLASH_BYTES 0u
#endif

uint32_t ntc_clock_hz = NTC_CLOCK_HZ;
ntc_state_t ntc_state; /* not static: its size is read from the ELF */
static ntc_output_t output[NTC_OUTPUTS];
static request_t request;
static ntc_cost_t cost;
static uint32_t counter;
static uint16_t last_sequence;
static uint8_t was_reset;

void ntc_measured_step(void) /* the bound on the stack covers functions so named */
{
    ntc_model_step(&ntc_state, request.body.input, output);
}

#ifdef ntc_model_learn
void ntc_measured_learn(void)
{
    (void)ntc_model_learn(&ntc_state, request.body.label);
}
#endif

#if NTC_TIMED_LAYERS
static uint64_t layer_ticks[1 + NTC_TIMED_LAYERS]; /* since the start; the first are those between the steps */

/* The library calls this with 0 as a step begins, and with k after its k-th layer. */
void ntc_harness_mark(uint32_t layers_done)
{
    static uint32_t since;
    layer_ticks[layers_done] += ntc_meter_now() - since;
    since = ntc_meter_now();
}
#endif

static void send_build(void)
{
    ntc_send_word(NTC_PORTABLE);
    ntc_send_word(NTC_COPIED_BYTES);
#if NTC_TIMED_LAYERS
    for (uint32_t k = 1; k <= NTC_TIMED_LAYERS; k++) {
        ntc_send_word((uint32_t)layer_ticks[k]);
        ntc_send_word((uint32_t)(layer_ticks[k] >> 32));
    }
#endif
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
    ntc_send_word(cost.ticks);
    ntc_send_word(cost.stack_bytes);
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
    ntc_send_word(sizeof ntc_state);
    ntc_send_word(MODEL_FLASH_BYTES);
    ntc_send_word(NTC_OUTPUTS);
    ntc_send_word(NTC_SIGNAL_WORDS);
    ntc_send_word(NTC_STATE_WORDS);
    ntc_send_word(ntc_meter_cpuid());
    ntc_send_word(counter);
    ntc_send_word(ntc_clock_hz);
    for (uint32_t k = 0; k < CALIBRATIONS; k++) {
        ntc_send_word(ntc_meter_measure(ntc_meter_short_loop).ticks);
        ntc_send_word(ntc_meter_measure(ntc_meter_long_loop).ticks);
    }
}

static uint32_t body_bytes(uint8_t command)
{
    switch (command) {
    case HELLO:
    case RESET:
    case STATE:
    case BUILD:
        return 0;
    case CONTROL:
        return sizeof request.body.control;
    case STEP:
        return sizeof request.body.input;
#ifdef ntc_model_learn
    case LEARN:
        return sizeof request.body.label;
#endif
#ifdef ntc_model_clear
    case CLEAR:
    case SAVE:
        return 0;
    case LOAD:
        return sizeof request.body.piece;
#endif
    default:
        return UNKNOWN_COMMAND;
    }
}

static uint8_t receive_request(void)
{
    const uint32_t length = ntc_receive((uint8_t *)&request, sizeof request);
    if (length < HEADER_BYTES) {
        return DAMAGED;
    }
    if (request.version != PROTOCOL_VERSION) {
        return WRONG_VERSION;
    }
    if (length - HEADER_BYTES != body_bytes(request.command)) {
        return BAD_REQUEST;
    }
    return request.command > RESET && request.command != BUILD && !was_reset ? NOT_RESET : OK;
}

static void begin_reply(uint8_t status)
{
    ntc_send_begin();
    ntc_send_word(PROTOCOL_VERSION | (uint32_t)status << 8 | (uint32_t)request.sequence << 16);
}

#ifdef ntc_model_clear
static void send_checkpoint_byte(void *context, uint8_t byte)
{
    (void)context;
    ntc_send_byte(byte);
}

/* The board holds no copy of a checkpoint. Where the library reads outside the piece in the request, the reply asks
 * for another piece, and the load goes on within the request that brings it. */
static uint8_t fetch_checkpoint_byte(void *context, uint32_t offset)
{
    (void)context;
    while (was_reset && offset - request.body.piece.offset >= PIECE_BYTES) {
        ntc_send_word(offset);
        ntc_send_end();
        uint8_t status;
        while ((status = receive_request()) != OK) {
            begin_reply(status);
            ntc_send_end();
        }
        /* Any other command means that the host has given up. It is asked again, and the state needs a RESET. */
        was_reset = request.command == LOAD;
        begin_reply(was_reset ? OK : DAMAGED);
    }
    return was_reset ? request.body.piece.bytes[offset - request.body.piece.offset] : 0;
}

static void load(int repeated)
{
    static uint32_t outcome;
    if (!repeated) {
        outcome = ntc_model_load_from(&ntc_state, fetch_checkpoint_byte, 0, request.body.piece.length);
    }
    if (was_reset) {
        ntc_send_word(NOTHING_WANTED);
        ntc_send_word(outcome);
        send_report(NTC_SIGNAL_WORDS);
    }
}
#endif

static void carry_out(int repeated)
{
    switch (request.command) {
    case HELLO:
        send_hello();
        break;
    case BUILD:
        send_build();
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
            cost = ntc_meter_measure(ntc_measured_step);
        }
        send_report(NTC_SIGNAL_WORDS);
        break;
    case STATE:
        send_report(NTC_STATE_WORDS);
        break;
#ifdef ntc_model_learn
    case LEARN:
        if (!repeated) {
            cost = ntc_meter_measure(ntc_measured_learn);
        }
        send_report(NTC_SIGNAL_WORDS);
        break;
#endif
#ifdef ntc_model_clear
    case CLEAR:
        ntc_model_clear(&ntc_state);
        break;
    case SAVE:
        ntc_model_save_to(&ntc_state, send_checkpoint_byte, 0);
        break;
    case LOAD:
        load(repeated);
        break;
#endif
    default:
        break;
    }
}

void ntc_harness_start(void)
{
    ntc_port_init();
    counter = ntc_meter_start();
}

void ntc_harness_serve(void)
{
    const uint8_t status = receive_request();
    begin_reply(status);
    if (status == OK) {
        carry_out(request.sequence == last_sequence);
        last_sequence = request.sequence;
    }
    ntc_send_end();
}

void ntc_harness_report_fault(uint32_t address)
{
    do {
        begin_reply(HARD_FAULT);
        ntc_send_word(address);
        ntc_send_end();
    } while (receive_request() != OK || request.command != HELLO);
}
