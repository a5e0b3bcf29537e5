/* Frames on the serial line: COBS(payload, CRC-32) between zero bytes. See docs/protocol.md. */
#ifndef NTC_LINK_H
#define NTC_LINK_H

#include <stdint.h>

#define NTC_CRC_BYTES 4u

/* zlib's CRC-32, a byte at a time. Start from 0. */
uint32_t ntc_crc(uint32_t crc, uint8_t byte);

/* Waits for the end of a frame. Returns the length of its payload, or 0 if it was damaged or too long.
 * The buffer must have room for the CRC too. */
uint32_t ntc_receive(uint8_t *buffer, uint32_t capacity);

/* A frame is sent as it is written, so its length needs no buffer. Beginning one abandons any other. */
void ntc_send_begin(void);
void ntc_send_byte(uint8_t byte);
void ntc_send_word(uint32_t word);
void ntc_send_varint(uint32_t value);
void ntc_send_end(void);

#endif
