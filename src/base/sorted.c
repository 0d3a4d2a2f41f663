#include "base/sorted.h"

#include <string.h>

#include "base/memory.h"
#include "base/scoped.h"

enum { DIGIT_BITS = 9, DIGITS = 1 << DIGIT_BITS, SHORT_LIST = 40 };

static void sort_by_insertion(uint64_t *items, size_t count, size_t words)
{
	for (size_t i = 1; i < count; i++) {
		for (uint64_t *at = items + i * words; at > items && *(at - words) > *at; at -= words) {
			for (uint64_t *word = at; word < at + words; word++) {
				uint64_t before = *(word - words);
				*(word - words) = *word;
				*word = before;
			}
		}
	}
}

void sort_by_key(void *items, size_t count, size_t size)
{
	size_t words = size / sizeof(uint64_t);
	if (count <= SHORT_LIST) {
		sort_by_insertion(items, count, words);
		return;
	}
	uint64_t *from = items, varying = 0;
	for (size_t i = 1; i < count; i++)
		varying |= from[i * words] ^ from[0];
	if (!varying)
		return;

	scoped_memory uint64_t *spare = allocate(count, size);
	uint64_t *to = spare;
	for (unsigned shift = 0; shift < 64 && varying >> shift; shift += DIGIT_BITS) {
		size_t places[DIGITS + 1] = { 0 };
		for (size_t i = 0; i < count; i++)
			places[(from[i * words] >> shift) % DIGITS + 1]++;
		for (size_t digit = 1; digit < DIGITS; digit++)
			places[digit] += places[digit - 1];
		for (size_t i = 0; i < count; i++) {
			size_t place = places[(from[i * words] >> shift) % DIGITS]++;
			for (size_t word = 0; word < words; word++)
				to[place * words + word] = from[i * words + word];
		}
		uint64_t *filled = to;
		to = from;
		from = filled;
	}
	if (from != items)
		memcpy(items, from, count * size);
}

size_t count_below_key(const void *items, size_t count, size_t size, uint64_t key)
{
	const uint64_t *keys = items;
	size_t low = 0, stride = size / sizeof(uint64_t);
	// Without a branch, which would go either way at random.
	for (; count > 1; count -= count / 2)
		low += count / 2 & -(size_t)(keys[(low + count / 2 - 1) * stride] < key);
	return low + (count && keys[low * stride] < key);
}

void sort_without_repeats(address_list *list)
{
	keyed_sort(list);
	size_t kept = 0;
	vector_each(address, list)
		if (!kept || *address != list->items[kept - 1])
			list->items[kept++] = *address;
	list->count = kept;
}
