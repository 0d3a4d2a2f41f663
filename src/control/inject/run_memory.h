// The two files that every process of a run maps: the code, which nobody can change, and the shared memory.
#pragma once

#include <linux/futex.h>

#include "control/select/selection.h"
#include "protocol/controller.h"
#include "script/codegen/codegen.h"
#include "script/compiled/script.h"

struct run_memory {
	int code_fd, shared_fd;
	uint64_t script_offset, script_bytes; // of the script image in the code file, behind the agent
	bool has_stubs, reads_command_line, clock_is_counter;
	struct queue_shape trace_shape; // no buffers unless the run is a recording
	struct machine_code code[CONVENTION_COUNT];
	uint32_t code_offsets[CONVENTION_COUNT]; // in the script image
	struct shared_header *shared;
	struct shared_layout layout;
	ino_t shared_inode;
	struct robust_list_head robust_head;
	struct robust_list robust_entry;
};

// The calling thread's end is what agents will see as the controller's. The structure must not move.
bool run_memory_create(struct run_memory *memory, const struct selection *selection, bool clock_is_counter,
		       struct queue_shape trace_shape, struct error *err);
void run_memory_destroy(struct run_memory *memory);

static inline struct mailbox *run_mailboxes(const struct run_memory *memory)
{
	return (struct mailbox *)((char *)memory->shared + memory->layout.mailboxes);
}
