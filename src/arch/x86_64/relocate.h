// Makes an instruction do elsewhere what it does in its own place, and encodes the jumps that lead there.
// No size depends on an address. What returns bool says whether every distance fitted.
#pragma once

#include "arch/x86_64/decode.h"
#include "arch/x86_64/emit.h"

enum { JUMP_SIZE = 5, HOP_SIZE = 2, TRAP_SIZE = 1, HOP_REACH = 128, TRAP_BYTE = 0xcc };

bool can_relocate(const struct instruction *i);

struct relocation {
	// Offsets in the emitter's bytes; 0 where there is no such thing.
	size_t pushed_at;    // from here on, a call has pushed its return address and not yet jumped
	size_t taken_at;     // from here on, a branch has been taken
	size_t not_taken_at; // from here up to `taken_at`, it has not
	size_t distance_at;  // the distance to a direct branch's target, for aim_distance()
};

// `bias` is added to the instruction's address to give the one at which it runs. A call pushes the address
// that follows the original, so it never comes back to the moved code.
bool relocate(struct emitter *e, const struct instruction *i, uint64_t bias, struct relocation *result);

// Each of these two emits a jump that is still to be aimed, and returns where its distance is.
size_t emit_open_jump(struct emitter *e);
// Jumps when a jcc would not.
size_t emit_open_inverse(struct emitter *e, const struct instruction *jcc);
bool aim_distance(struct emitter *e, size_t distance_at, uint64_t target);

// Bytes to write over a program's code.
bool encode_jump(uint8_t bytes[JUMP_SIZE], uint64_t address, uint64_t target);
bool encode_hop(uint8_t bytes[HOP_SIZE], uint64_t address, uint64_t target);
// The distance that ends an instruction, for `address` where the distance itself lies.
enum { DISTANCE_SIZE = 4 };
bool encode_distance(uint8_t bytes[DISTANCE_SIZE], uint64_t address, uint64_t target);
