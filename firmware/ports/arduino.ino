/* Carries the harness to any Cortex-M board with an Arduino core, over its default serial port. */
#include <Arduino.h>
#ifdef USE_TINYUSB
#include <Adafruit_TinyUSB.h> /* on Adafruit's cores, this defines Serial */
#endif

#include "ntc_harness.h"
#include "ntc_model.h" /* by which the Arduino IDE finds the library */
#include "ntc_port.h"

/* Over USB, each write takes a packet. */
static uint8_t packet[63];
static size_t packet_length;

static void send_packet()
{
    Serial.write(packet, packet_length);
    packet_length = 0;
}

void ntc_port_init(void)
{
    Serial.begin(NTC_BAUD);
}

uint8_t ntc_port_get(void)
{
    while (Serial.available() <= 0) {
        yield();
    }
    return (uint8_t)Serial.read();
}

void ntc_port_put(uint8_t byte)
{
    packet[packet_length++] = byte;
    if (byte == 0 || packet_length == sizeof packet) {
        send_packet();
    }
}

void setup()
{
    ntc_harness_start();
}

void loop()
{
    ntc_harness_serve();
}
