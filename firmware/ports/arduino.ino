/* Carries the harness to any Cortex-M board with an Arduino core, over its default serial port. */
#include <Arduino.h>
#ifdef USE_TINYUSB
#include <Adafruit_TinyUSB.h> /* on Adafruit's cores, this defines Serial */
#endif

/* The Arduino core chooses the clock, and each tells it in its own way. */
#if defined(ARDUINO_ARCH_RP2040) || defined(TARGET_RP2040)
#include <hardware/clocks.h>
#define CLOCK_HZ clock_get_hz(clk_sys)
#elif defined(__IMXRT1062__) /* Teensy 4 */
#define CLOCK_HZ F_CPU_ACTUAL
#elif defined(__CORTEX_M) /* a core on CMSIS */
#define CLOCK_HZ SystemCoreClock
#elif defined(F_CPU)
#define CLOCK_HZ F_CPU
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
#ifdef CLOCK_HZ
    ntc_clock_hz = CLOCK_HZ;
#endif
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
