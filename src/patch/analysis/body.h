// All the code of one function, its cold parts included, and every way into each of its bytes.
//
// Instructions are found by following control from the entry, so data within a function is never taken for
// code. What that leaves over is padding, or code that only an indirect jump reaches, or else opaque: never
// touched, and taken to branch wherever its bytes might.
#pragma once

#include "patch/analysis/code_map.h"

enum byte_mark {
	BYTE_TARGET = 1 << 0,    // one of the body's direct branches leads here
	BYTE_PINNED = 1 << 1,    // control may arrive here by a way that cannot be redirected
	BYTE_FROZEN = 1 << 2,    // may be read or written as data
	BYTE_SUSPECTED = 1 << 3, // perhaps pinned or frozen: body_marks() finds out
	BYTE_PADDING = 1 << 4,
	BYTE_LISTED = 1 << 5, // pinned by a table or a pointer
	BYTE_ORPHAN = 1 << 6, // starts code that no direct branch had been seen to reach
	BYTE_TAKEN = 1 << 7,  // the body computes its address
	// For whoever walks or plans the body.
	BYTE_VISITED = 1 << 8,
	BYTE_MOVED = 1 << 9,
	BYTE_WINDOW = 1 << 10, // a window starts here
	BYTE_CLOSED = 1 << 11, // the branches that lead here have been redirected
	BYTE_RETARGETED = 1 << 12,
	BYTE_RETURN_POINT = 1 << 13,
	BYTE_TAIL_POINT = 1 << 14,
	BYTE_SYSCALL_POINT = 1 << 15,
};

struct part {
	const struct function *function;
	uint64_t start, end;
	const uint8_t *bytes;
	uint16_t *marks;     // enum byte_mark, for each byte
	uint8_t *sizes;      // of the instruction that starts at each byte, or 0
	int32_t *depths;     // see frames.c
	size_t decoded_size; // the sum of `sizes`
	bool is_surveyed;    // the module's tables have been consulted about it
};

struct branch {
	uint64_t target, source;
	uint32_t next; // in the same bucket, counted from 1
};

typedef VECTOR(struct branch) branch_list;

enum { MOST_PARTS = 32 };

enum body_scope {
	// Reads none of the module's tables, and so knows too little for patching.
	BODY_LOCAL = 1,
	// Takes leftovers for code if they decode well, even where no indirect jump could reach them.
	BODY_ALL_CODE = 2,
};

// A zeroed one is ready for body_analyze(), and may be used for one function after another.
struct body {
	struct code_map *map;
	enum body_scope scope;
	bool is_fixed;
	uint64_t entry;
	struct part parts[MOST_PARTS];
	size_t part_count;

	branch_list branches;     // that stay inside
	VECTOR(uint32_t) buckets; // of those, by target
	branch_list leaving;
	address_list returns, indirect_jumps;
	address_list taken;         // addresses that it computes
	address_list accessed;      // code that it reads or writes
	address_list table_escapes; // other code that its jump tables may lead to
	address_list dead_ends;     // where runs of instructions stop
	address_list orphans;
	address_list pending;
	sightings suspects;       // references from outside
	sightings jumps_to_entry; // likewise unconfirmed

	struct body_facts {
		bool has_buckets;
		bool is_irregular; // control reaches bytes that do not look like code
		bool falls_off_end;
		bool calls_inside;
		bool has_opaque;
		bool has_landing_pads;
		bool has_relative_table;
		bool has_listed; // some instruction is BYTE_LISTED
		bool takes_labels;
		bool table_leads_to_entry;
		bool is_blind;      // indirect jumps go to places that nothing lists
		bool has_stack_use; // the next two have been worked out
		bool uses_red_zone;
		bool sets_frame_pointer;
		bool is_shared; // confirmed so far
		uint8_t frames; // see frames.c
	} facts;
};

// False if the function does not lie within the module's code.
bool body_analyze(struct body *body, struct code_map *map, const struct function *function,
		  enum body_scope scope);
void body_free(struct body *body);

// The part that holds the address, or NULL.
static inline struct part *body_part(struct body *body, uint64_t address)
{
	for (size_t i = 0; i < body->part_count; i++)
		if (address - body->parts[i].start < body->parts[i].end - body->parts[i].start)
			return &body->parts[i];
	return NULL;
}

static inline uint16_t *part_mark(const struct part *part, uint64_t address)
{
	return &part->marks[address - part->start];
}

// Does nothing for an address outside the body.
static inline void body_mark(struct body *body, uint64_t address, enum byte_mark marks)
{
	const struct part *part = body_part(body, address);
	if (part)
		*part_mark(part, address) |= marks;
}

// False if no instruction of the body starts there.
bool body_instruction(struct body *body, uint64_t address, struct instruction *instruction);
// The instruction of the same part that ends at the address.
bool body_previous(struct body *body, uint64_t address, struct instruction *instruction);
// The first direct branch to an address, or with `after` the next; NULL if there is none.
const struct branch *body_branch_to(struct body *body, uint64_t address, const struct branch *after);

bool body_uses_red_zone(struct body *body);
bool body_sets_frame_pointer(struct body *body);

// The union of the marks of some bytes of a part, with all suspicion about them settled.
unsigned body_marks(struct body *body, const struct part *part, uint64_t address, size_t size);
// Whether other code enters it anywhere but at its entry.
bool body_is_shared(struct body *body);
// Whether what looks like an entry is really a cold part of another function.
bool body_is_cold_part(struct body *body);

static inline bool starts_instruction(struct body *body, uint64_t address)
{
	const struct part *part = body_part(body, address);
	return part && part->sizes[address - part->start];
}
