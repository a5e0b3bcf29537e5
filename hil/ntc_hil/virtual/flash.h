/* The time that a core loses to its flash. Flash has one port: a read of a line holds it for the wait states and one
 * cycle more, and stalls its reader for the wait states and any queueing. Caches drop the line that was used least
 * lately. A prefetch starts only if the port is free, and is never given up; its line is cached once it is used.
 * machine.py mirrors the structs. */
#include <stdint.h>

typedef struct {
    uint32_t *lines; /* by set, the latest first: a line's number plus 1, or 0 */
    uint32_t sets, ways;
} cache_t;

typedef struct {
    cache_t code, data;
    uint64_t port_free;        /* the cycle from which the flash can start a read */
    uint64_t prefetched_ready; /* and that at which the prefetched line arrives */
    uint32_t prefetched;       /* a line's number plus 1, or 0 */
    uint32_t wait_states, line_bytes, prefetch;
} flash_t;

/* The line's way, or `ways` if it is not cached. */
static uint32_t find(const cache_t *cache, uint32_t line)
{
    const uint32_t *const set = cache->lines + line % cache->sets * cache->ways;
    uint32_t way = 0;
    while (way < cache->ways && set[way] != line + 1) {
        way++;
    }
    return way;
}

/* Whether the line was cached. Now it is. */
static int use(cache_t *cache, uint32_t line)
{
    if (cache->ways == 0) {
        return 0;
    }
    uint32_t *const set = cache->lines + line % cache->sets * cache->ways;
    const uint32_t found = find(cache, line);
    for (uint32_t way = found < cache->ways ? found : found - 1; way > 0; way--) {
        set[way] = set[way - 1];
    }
    set[0] = line + 1;
    return found < cache->ways;
}

/* This and the next two return the cycle at which the line is there. */
static uint64_t read_line(flash_t *flash, uint64_t now)
{
    const uint64_t ready = (now > flash->port_free ? now : flash->port_free) + flash->wait_states;
    flash->port_free = ready + 1;
    return ready;
}

static uint64_t load_constant(flash_t *flash, uint32_t line, uint64_t now)
{
    return use(&flash->data, line) ? now : read_line(flash, now);
}

static uint64_t fetch_code(flash_t *flash, uint32_t line, uint64_t now)
{
    uint64_t ready = now;
    if (!use(&flash->code, line)) {
        ready = flash->prefetched == line + 1 ? flash->prefetched_ready : read_line(flash, now);
    }
    ready = ready > now ? ready : now;
    if (flash->prefetch && flash->port_free <= ready + 1 && flash->prefetched != line + 2
        && find(&flash->code, line + 1) == flash->code.ways) {
        flash->prefetched = line + 2;
        flash->prefetched_ready = read_line(flash, now);
    }
    return ready;
}
