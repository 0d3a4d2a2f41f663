// A run without a compiler or an agent: a script put together by hand, its shared memory, its host, and
// threads that follow the agent's rules.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail // base/error.h has a function of this name

#include "runtime/calls.h"
#include "script/host/host.h"

struct rig {
	struct script script;
	struct shared_layout layout;
	struct shared_header *shared;
	struct script_host *host;
	FILE *output;
	char *text; // what was printed
	size_t text_size;
};

// Makes the clock of probed threads run this many times faster, so that they give up sooner.
extern int64_t rig_haste;

// Each returns an offset in the constants.
uint32_t rig_constant(struct rig *rig, const void *bytes, size_t size);
uint32_t rig_format(struct rig *rig, const char *text, uint64_t literals);
uint32_t rig_array(struct rig *rig, struct array array);
// Returns an offset in the globals, behind the one lock.
uint32_t rig_global(struct rig *rig, uint64_t size);

// Starts a function and its handler, which have the number returned. The next three add to it.
uint32_t rig_handler(struct rig *rig, uint32_t lock);
struct ir_value rig_emit(struct rig *rig, struct ir_instruction instruction);
struct ir_value rig_address(struct rig *rig, enum ir_space space, uint32_t offset);
struct ir_value rig_call(struct rig *rig, enum runtime_call call, size_t count,
			 const struct ir_value *arguments);
#define RIG_CALL(rig, call, ...) \
	rig_call(rig, call, COUNT(((struct ir_value[]){ __VA_ARGS__ })), (struct ir_value[]){ __VA_ARGS__ })
#define NUMBER(value) ((struct ir_value){ IR_CONSTANT, value })

// Prints to `output` if that is set, otherwise to memory.
void rig_start(struct rig *rig);
void rig_free(struct rig *rig);
// Drains, and returns all that was printed so far.
const char *rig_printed(struct rig *rig);

// A probed thread with that shard. It can read any address past the first page.
struct script_context rig_thread(struct rig *rig, uint32_t shard, uint32_t process);
struct shard *rig_shard(struct rig *rig, uint32_t index);
const void *rig_at(const struct rig *rig, uint32_t constant);
// As generated code takes and releases the lock.
bool rig_lock(struct script_context *context);
void rig_unlock(struct script_context *context);

uint64_t next_random(uint64_t *seed);
