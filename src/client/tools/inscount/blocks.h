// What the instruction counter knows of the program's code.
#pragma once

#include "base/vector.h"
#include "dr_api.h"

struct block {
	uint64_t direct_runs; // those not counted in a thread's array
	uint64_t runs;
	app_pc start;
	const module_data_t *module; // or NULL
	uint32_t number;
	uint32_t length_count;
	uint8_t lengths[]; // of its instructions
};

typedef VECTOR(struct block *) block_list;

// The `top` functions, or with 0 all. It reorders the blocks.
void report_by_function(file_t file, block_list *blocks, size_t top);
