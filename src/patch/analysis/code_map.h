// A module's code as the planner reads it, and which of its bytes plans have claimed.
#pragma once

#include "arch/x86_64/decode.h"
#include "arch/x86_64/scan.h"
#include "base/sorted.h"
#include "symbols/module.h"

struct code_map {
	struct module *module;
	struct decoder *decoder;
	VECTOR(struct scanned_code) sections; // sorted by address
	uint64_t low, high;                   // of all sections
	uint8_t *claimed;                     // a bit for each byte
	struct references *references;        // NULL until needed
};

// A module whose code spans more than a jump can reach is given no sections.
void code_map_init(struct code_map *map, struct module *module);
void code_map_clear(struct code_map *map);

// The section that holds the address, or NULL.
const struct scanned_code *code_section_at(const struct code_map *map, uint64_t address);
bool code_decode(struct code_map *map, uint64_t address, struct instruction *instruction);

// The first function that ends after the address. `end_ret` is the end of the module's list.
const struct function *code_functions_from(struct code_map *map, uint64_t address,
					   const struct function **end_ret);

// Where the instruction that holds the address may start, found without knowing where any other does: runs of
// instructions from different starts soon agree. Bit N stands for N bytes before the address. In code the
// true start is always among them.
unsigned code_guess_starts(struct code_map *map, uint64_t address);
// The same, but exact where a function starts or ends not far before.
unsigned code_find_starts(struct code_map *map, uint64_t address);

// Whether it is proven that the status flags are overwritten before they are read.
bool code_flags_are_dead(struct code_map *map, uint64_t address);

bool code_is_claimed(const struct code_map *map, uint64_t address, uint64_t size);
void code_set_claimed(struct code_map *map, struct address_range range, bool claimed);

// Bitmaps with a bit for each byte of code.
uint8_t *code_bitmap(const struct code_map *map);

static inline bool code_bit(const struct code_map *map, const uint8_t *bitmap, uint64_t address)
{
	return bitmap[(address - map->low) / 8] >> ((address - map->low) % 8) & 1;
}

static inline void code_set_bit(const struct code_map *map, uint8_t *bitmap, uint64_t address)
{
	bitmap[(address - map->low) / 8] |= (uint8_t)(1U << ((address - map->low) % 8));
}

static inline uint64_t function_end(const struct function *function)
{
	return function->address + function->size;
}
