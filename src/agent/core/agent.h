// The agent's state. The agent lives in the probed process and leans on nothing there: no libc, no thread, no
// descriptor, no vector register. Its code runs on each thread's own stack, where the program's signals wait.
#pragma once

#include <linux/signal.h>

#include <asm/sigcontext.h>
#include <asm/ucontext.h>

#include "agent/core/offsets.h"
#include "protocol/arena.h"
#include "protocol/controller.h"
#include "protocol/hosted.h"
#include "protocol/thread.h"

#pragma GCC visibility push(hidden)

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11 };

enum { RED_ZONE = 128 };
enum { SIGNAL_COUNT = 65, QUEUE_SLOTS = 64 };

// What the program believes about its signal handlers.
struct actions {
	struct sigaction of[SIGNAL_COUNT];
};

struct queued_signal {
	siginfo_t info;
	uint64_t mask; // the real one, before the signal came
};

enum pending_call { PENDING_NOTHING, PENDING_THREAD, PENDING_FORK };

// While a trigger's handler runs: addresses in the program's own code.
struct interruption {
	uint64_t pc;    // where the registers belong, or 0
	uint64_t cause; // what the handler is shown: for a watch, the instruction that made the access
};

enum { STEP_MOST_FAULTS = 6 };

// An instruction that runs with watched pages open.
struct step {
	uint64_t pc;
	struct {
		uint64_t address;
		bool is_write;
	} faults[STEP_MOST_FAULTS];
	uint32_t count;    // of faults; 0 between steps
	bool was_stepping; // the program had set the trap flag itself
};

struct thread {
	struct thread_view view;
	uint64_t stack_end;     // the usual `stack_top`
	uint32_t index;         // among the process's blocks
	uint32_t shard_process; // the process number under which the shard was taken
	bool has_shard;
	bool is_blind;  // its gate stays closed
	bool is_sharer; // a process of its own in this memory
	bool has_ended; // the probes on its end have run
	bool is_lent;   // to a vfork child

	struct actions *actions;
	stack_t alternate_stack; // the program's; the real one is ours
	uint64_t blocked;        // kept signals that the program has blocked
	uint64_t really_blocked; // those of them that are pending, and so had to be
	uint64_t slots_taken, slots_ready;
	uint64_t frame_flags; // of the kernel's last signal frame, to make more like it
	struct _fpx_sw_bytes frame_vector_format;

	uint64_t call_pc; // under a translator, of the system call whose hook is running

	// From a clone's hook until the hook after it.
	enum pending_call pending;
	struct thread *child;
	uint64_t clone_flags, saved_r9, saved_mask;
	bool holds_signals;

	struct interruption interruption;
	struct step step;
	uint32_t samples_taken[SAMPLE_COUNTERS];
	uint32_t releases_seen; // of watched pages

	struct actions own_actions; // for a child that shares memory but not handlers
};

enum { CALL_STACK_BYTES = 32 * 1024, SIGNAL_STACK_BYTES = 192 * 1024 };

struct event_stream {
	struct trace_event *next, *limit;
	struct queue_buffer *buffer;
	uint32_t index, number; // of the buffer and of the stream
	uint64_t sequence, lost_calls, drops;
};

// A thread that is not probed has just this much, shared with all like it, and no stack.
struct block_head {
	union {
		struct thread thread;
		uint8_t room[THREAD_EVENT_NEXT];
	};
	struct event_stream events;
	uint64_t signal_top;
	uint8_t shard[SHARD_MOST_BYTES]; // a struct shard, mapped from the shared memory
};

struct block {
	struct block_head head;
	struct call_record floor; // matches no call
	uint8_t calls[CALL_STACK_BYTES];
	struct queued_signal queue[QUEUE_SLOTS];
	_Alignas(PAGE_BYTES) uint8_t signal_stack[]; // the thread's own stack follows
};

struct agent {
	const struct script_image *script;
	struct shared_header *shared;
	const struct host_calls *host; // NULL under a controller
	const struct translator *translator;
	// What the top folder hands down when the agent starts.
	const struct services *services;
	void (*run_command)(struct agent_command *command, char *data); // `data` is the mailbox's, or NULL
	// From a system call's hook: has the host detach, and makes the call natively. Returns if it cannot.
	void (*give_way)(struct thread *thread, const struct hook *hook, enum obstacle obstacle);
	uint64_t watched_signals; // are caught for the translator, even where the action is the default
	bool host_has_signals;    // not just those of faults, borrowed
	uint64_t signal_stack_bytes;
	uint32_t process_number;
	uint32_t run; // counts starts and stops, so that what an earlier run left can be told apart
	uint32_t lock;
	uint32_t
		beginners; // threads that were taken out of the program's own calls to run their first probes
	bool can_write_gs;
	bool keeps_returns;        // see COMMAND_KEEP_RETURNS
	bool is_out_of_reach;      // the controller cannot open this process's memory
	bool counter_is_forbidden; // rdtsc may fault
	bool has_disarmed_traps;
	bool is_strict; // seccomp's strict mode
	struct actions actions;
	uint64_t vdso_clock;      // its clock_gettime, or 0
	uint64_t command_line[2]; // its start and end, if the script reads it
	uint32_t block_count;
	uint32_t block_taken[SHARD_LIMIT];
};

extern struct agent agent;
extern struct block *agent_blocks[SHARD_LIMIT];
extern struct agent_status agent_status;
extern struct block_head idle_block;

// From the assembly and the linker.
extern const char image_start[], text_end[], unwind_index[], hooks_start[], hooks_end[], stubs[];
extern const char divert_target[], divert_switched[], leave_start[], leave_end[], leave_retry[];
extern const char agent_restorer[], signal_entry[], return_start[], return_end[], return_declined[];

static inline struct thread *this_thread(void)
{
	struct thread *thread;
	__asm__ volatile("mov %%gs:%c1, %0" : "=r"(thread) : "i"(GS_THREAD));
	return thread;
}

static inline struct block *block_of(struct thread *thread)
{
	return (struct block *)thread;
}

static inline bool is_idle(const struct thread *thread)
{
	return thread == &idle_block.thread;
}

// Host code has called code that is hooked, or may: see protocol/hosted.h.
static inline bool is_in_host(const struct thread *thread)
{
	return !thread->view.stack_top && !is_idle(thread);
}

static inline bool lies_in(uint64_t address, const void *start, const void *end)
{
	return address >= (uint64_t)start && address < (uint64_t)end;
}

static inline bool is_stub(uint64_t address)
{
	return address - (uint64_t)stubs < (uint64_t)STUB_COUNT * STUB_BYTES;
}

static inline const char *script_part(uint32_t offset)
{
	return (const char *)agent.script + offset;
}

static inline void *shared_part(uint64_t offset)
{
	return (char *)agent.shared + offset;
}

static inline void count_loss(enum loss loss)
{
	__atomic_fetch_add(&agent.shared->losses[loss], 1, __ATOMIC_RELAXED);
}

// Where the hook will return, whether or not a signal has diverted it.
static inline uint64_t hook_return_address(const struct thread *thread, const struct hook *hook)
{
	uint64_t address = __atomic_load_n(hook->return_slot, __ATOMIC_ACQUIRE);
	return address == (uint64_t)divert_target ? thread->view.diverted_return : address;
}

// The number in the nopl that follows a trampoline's call.
static inline uint32_t hook_operand(const struct thread *thread, const struct hook *hook)
{
	uint32_t operand;
	__builtin_memcpy(&operand, (const char *)hook_return_address(thread, hook) + SITE_NUMBER_OFFSET,
			 sizeof(operand));
	return operand;
}

// Guards the blocks, the arenas, the handlers' table and parked calls. Nothing waits while holding it.
void agent_lock(void);
void agent_unlock(void);

// Copies to or from the program's memory; false on a bad address.
bool safe_copy(void *to, const void *from, size_t size);
void *memcpy(void *to, const void *from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int value, size_t size);
int memcmp(const void *left, const void *right, size_t size);

// Copies at most `size` bytes, stopping after a NUL. Returns the length without it, or -1 on a bad address.
static inline int64_t safe_copy_string(char *to, uint64_t from, size_t size)
{
	// A piece never crosses into a page that the string may not reach.
	enum { PIECE = 64 };
	for (size_t length = 0; length < size;) {
		size_t end = length + PIECE - (from + length) % PIECE;
		end = end < size ? end : size;
		if (!safe_copy(to + length, (const char *)from + length, end - length))
			return -1;
		for (; length < end; length++)
			if (!to[length])
				return (int64_t)length;
	}
	return (int64_t)size;
}

#pragma GCC visibility pop
