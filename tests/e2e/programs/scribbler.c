// scribbler NAME SEED: when told, writes noise over Stylet's memory in its own process, as a wild pointer
// might. Then it only waits.
#include <signal.h>
#include <stdint.h>

#include "orders.h"

OPAQUE long target(long n)
{
	return n + 1;
}

static uint64_t seed;

static uint64_t noise(void)
{
	seed = seed * 6364136223846793005U + 1442695040888963407U;
	return seed ^ seed >> 29;
}

// Small values pass more checks than large ones.
static void scribble(uint32_t *start, const uint32_t *end)
{
	enum { MOST_WORDS = 1 << 20 };
	uint64_t rarity = 1 + noise() % 8;
	for (uint32_t *word = start; word < end && word < start + MOST_WORDS; word++)
		if (noise() % rarity == 0)
			*word = (uint32_t)noise() >> noise() % 32;
}

// Stylet may take the noise for the end of the run, and unmap its memory.
static void rest(int has_scribbled)
{
	char byte;
	_exit(write(1, has_scribbled ? "1\n" : "0\n", 2) != 2 || read(0, &byte, 1) < 0);
}

int main(int count, char **arguments)
{
	CHECK(count == 3);
	seed = strtoull(arguments[2], NULL, 10);
	signal(SIGSEGV, rest);
	SAY("ready");
	next_order();
	for (long i = 0; i < 100; i++)
		target(i);
	// The agent's data follows its code.
	FILE *maps = fopen("/proc/self/maps", "r");
	bool is_named = false, was_named = false;
	int found = 0;
	for (char line[512]; fgets(line, sizeof(line), maps); was_named = is_named) {
		char *at = line;
		uint64_t start = strtoull(at, &at, 16), end = strtoull(at + 1, &at, 16);
		is_named = strstr(line, arguments[1]);
		bool is_data = was_named && is(arguments[1], "stylet-agent") && found == 0;
		if (at[2] == 'w' && (is_named || is_data) && ++found)
			scribble((uint32_t *)start, (uint32_t *)end);
		is_named = is_named && (strstr(line, " 00000000 ") || !is(arguments[1], "stylet-agent"));
	}
	rest(found);
}
