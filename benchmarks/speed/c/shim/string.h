#include <stddef.h>

/* The bundled compiler has no C library. CMSIS-DSP reads a word with memcpy, which must not become a call. */
#define memcpy __builtin_memcpy
