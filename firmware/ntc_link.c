#include "ntc_link.h"

#include "ntc_port.h"

#define BLOCK_MAX 254u            /* the most bytes that one COBS code covers */
#define CRC_RESIDUE 0x2144DF1Cu   /* the CRC of any payload followed by its own CRC */

static uint8_t block[BLOCK_MAX];
static uint32_t block_length;
static uint32_t sent_crc;

uint32_t ntc_crc(uint32_t crc, uint8_t byte)
{
    static const uint32_t of_nibble[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4, 0x4DB26158, 0x5005713C,
        0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C, 0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
    };
    crc = ~crc ^ byte;
    crc = (crc >> 4) ^ of_nibble[crc & 15u];
    crc = (crc >> 4) ^ of_nibble[crc & 15u];
    return ~crc;
}

uint32_t ntc_receive(uint8_t *buffer, uint32_t capacity)
{
    uint32_t length = 0, crc = 0, left_in_block = 0;
    int zero_pending = 0, too_long = 0;

    uint8_t byte;
    do {
        byte = ntc_port_get();
    } while (byte == 0);

    for (; byte != 0; byte = ntc_port_get()) {
        if (left_in_block > 0) {
            left_in_block--;
        } else {
            const int store_zero = zero_pending;
            left_in_block = byte - 1u;
            zero_pending = left_in_block < BLOCK_MAX;
            if (!store_zero) {
                continue;
            }
            byte = 0;
        }
        if (length < capacity) {
            buffer[length++] = byte;
            crc = ntc_crc(crc, byte);
        } else {
            too_long = 1;
        }
    }
    const int whole = !too_long && left_in_block == 0 && length > NTC_CRC_BYTES && crc == CRC_RESIDUE;
    return whole ? length - NTC_CRC_BYTES : 0;
}

static void flush_block(void)
{
    ntc_port_put((uint8_t)(block_length + 1));
    for (uint32_t k = 0; k < block_length; k++) {
        ntc_port_put(block[k]);
    }
    block_length = 0;
}

void ntc_send_begin(void)
{
    block_length = 0;
    sent_crc = 0;
    ntc_port_put(0);
}

void ntc_send_byte(uint8_t byte)
{
    sent_crc = ntc_crc(sent_crc, byte);
    if (byte != 0) {
        block[block_length++] = byte;
    }
    if (byte == 0 || block_length == BLOCK_MAX) {
        flush_block();
    }
}

void ntc_send_word(uint32_t word)
{
    for (uint32_t shift = 0; shift < 32; shift += 8) {
        ntc_send_byte((uint8_t)(word >> shift));
    }
}

void ntc_send_varint(uint32_t value)
{
    for (; value >= 0x80u; value >>= 7) {
        ntc_send_byte((uint8_t)(value | 0x80u));
    }
    ntc_send_byte((uint8_t)value);
}

void ntc_send_end(void)
{
    ntc_send_word(sent_crc);
    flush_block();
    ntc_port_put(0);
}
