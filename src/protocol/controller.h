// How the controller and an agent talk: the two images that a process maps, commands, and requests.
#pragma once

#include "protocol/shared.h"
#include "protocol/trace_queue.h"
#include "protocol/triggers.h"

// Changes with anything that an agent left behind by an earlier run would misunderstand.
#define AGENT_MAGIC 0x0154454c59545300ULL

enum agent_hook {
#define HOOK(NAME, name) HOOK_##NAME,
#include "protocol/hook_list.h"
#undef HOOK
	HOOK_COUNT,
};

enum { EVENT_IN_GO = 1 << 30 };

enum verdict { VERDICT_PASS, VERDICT_DONE, VERDICT_RESTART, VERDICT_WATCH };

// HOOK_REPLACE_RETURN's nopl holds the first of the function's return sites, their number, and whether this
// is its entry or a tail jump. The trampoline then drops the return address and jumps through the slot at
// REPLACE_TARGET_SLOT(%rsp): to a stub, which calls REPLACE_RESUME, or else to REPLACE_DECLINED.
enum {
	REPLACE_COUNT_SHIFT = 18,
	REPLACE_MOST_SITES = 4095,
	REPLACE_AT_ENTRY = 1 << 30,
	REPLACE_TARGET_SLOT = -56,
	REPLACE_DECLINED = 16, // from the hook's return address
	REPLACE_RESUME = 21,
};

// The start of the agent's image. All are offsets from there.
struct agent_header {
	uint64_t magic;
	uint32_t text_bytes, total_bytes; // the rest is zeroed data
	uint32_t stubs;                   // from here to the end of the text; left out of runs that need none
	uint32_t status;                  // struct agent_status
	uint32_t command;                 // struct agent_command, for command_entry
	uint32_t command_entry;           // runs the command on a stack of its own, then jumps to resume
	uint32_t resume;                  // see protocol/resume.h
	// A thread that starts here, with %rsp on a resume frame, joins or leaves: see JOIN_*. Any number can
	// do so at once. Each has finished once it has made the system call before `switched`.
	uint32_t switch_entry, switched;
	// A thread that has joined and starts here, with %rsp on a resume frame, runs the probes on its
	// beginning.
	uint32_t begin_entry;
	uint32_t restorer;        // for a signal frame whose own is not hooked
	uint32_t idle_gs;         // the %gs base of a thread that is not probed
	uint32_t filters;         // struct seccomp_filters
	uint32_t letters;         // struct letter[MAILBOX_COUNT]
	uint32_t hosted_entry;    // see protocol/hosted.h
	uint32_t refused_callers; // see protocol/callers.h
	uint32_t hooks[HOOK_COUNT];
};

enum { ARENA_LIMIT = 4096, STUB_LIMIT = 65536, FILTER_INSTRUCTION_LIMIT = 32768 };

struct arena_entry {
	uint64_t start, size; // a size of 0 is a free entry
	uint64_t module_start, module_end, bias;
	uint32_t module; // the controller's number for the file
	uint32_t is_go;
	uint32_t script_module; // 0, or 1 + its index among the script's modules
	uint32_t notes;         // 0, or the offset in the arena of a `struct module_notes`
};

// What a controller reads from the agent's private memory, also one that comes after the first has died.
struct agent_status {
	uint64_t script, script_bytes; // where the script image lies; 0 between runs
	uint64_t shared;
	uint32_t is_confined; // a seccomp filter forbids what taking the probes out needs
	uint32_t has_watched_pages;
	uint32_t arena_count;
	struct arena_entry arenas[ARENA_LIMIT];
};

// The filters that the program installed while it was probed. Each is a length, then that many instructions.
struct seccomp_filters {
	uint32_t used;
	uint32_t forbid_sockets; // the second way to hand a process a descriptor
	uint64_t words[FILTER_INSTRUCTION_LIMIT];
};

// A return probe, for calls whose return address is replaced. Offsets of handler bodies in the script image.
struct return_hook {
	uint32_t fill;   // 0 without a pouch
	uint32_t handle; // 0 in a recording, where the site is the function's number
	uint32_t pouch_bytes;
};

// The start of the read-only image of one run's script. Offsets are from there.
struct script_image {
	struct shared_layout layout;
	uint64_t stack_bytes;
	uint32_t constants;
	uint32_t code, code_end;
	uint32_t hooks, hook_count;
	uint32_t clock_is_counter;
	uint32_t controller_is_root;
	uint32_t most_threads; // of one process
	uint32_t triggers, trigger_count, watch_slots;
	bool has_events, has_watches, watches_pages, changes_program;
	struct queue_shape trace_shape;
};

enum command_kind {
	// Arguments: enum start_argument. Maps the run's memory, closes both descriptors and takes over
	// signals.
	// The result is the address of the script image.
	COMMAND_START,
	COMMAND_PREPARE,      // makes blocks for that many threads to join
	COMMAND_STOP,         // gives back the signals and all memory but the agent's own
	COMMAND_MAP_ARENA,    // `arena` without its start, which is the result
	COMMAND_ADOPT,        // `arena`, now that it is written
	COMMAND_KEEP_RETURNS, // replace no more return addresses: an unwinder has come that cannot pass them
	COMMAND_WRITE,        // address and size, from the mailbox's data: where the controller cannot write
	COMMAND_READ,         // the other way
	COMMAND_CALL,         // an IFUNC's resolver
};

// At switch_entry, %rdi is the number of the block that a thread joins with, and %rsi its id or 0.
enum { JOIN_NONE = -1 }; // in place of a block: the thread leaves

enum start_argument {
	START_CODE_FD,
	START_SCRIPT_OFFSET,
	START_SCRIPT_BYTES,
	START_SHARED_FD,
	START_PROCESS_NUMBER,
	START_CAUGHT_SIGNALS,
	START_FLAGS,
	START_VDSO_CLOCK,
	START_COMMAND_LINE,
	START_COMMAND_LINE_END,
	START_ARGUMENTS,
};

enum { START_CAN_WRITE_GS = 1, START_SINGLE_THREAD = 2 };

struct agent_command {
	uint64_t kind;
	uint64_t arguments[START_ARGUMENTS];
	struct arena_entry arena;
	int64_t result; // negative: an errno
	// The thread says when it is done, and then waits to be stopped for as long as the controller lives.
	uint32_t will_be_stopped, is_done;
};

enum request_kind {
	REQUEST_MAPPED,   // address, file offset, descriptor, length; the data is the file's path
	REQUEST_RESOLVED, // module, bias, resolver's number, its choice, the number of live threads
	REQUEST_FORKED,   // from the child; the answer is its process number
	REQUEST_EXEC,     // directory descriptor, whether the agent could start anew; the data is the path
	REQUEST_EXEC_FAILED,
	REQUEST_GIVE_WAY,    // the address of the thread's registers, the hook's return address, the obstacle
	REQUEST_SLOT,        // a watch slot, and its address, length and type in all threads
	REQUEST_ACCESS_FORM, // module, address in its file, whether the instruction ends there
	REQUEST_PROTECTION,  // of the page at an address
	REQUEST_END_EVENTS,
	REQUEST_NAME, // frame, style
};

enum mailbox_state {
	MAILBOX_IDLE,
	MAILBOX_ASKING,    // the agent has put in a request
	MAILBOX_SERVING,   // the controller's turn
	MAILBOX_COMMANDED, // the agent's turn: it runs the command and hands back
	MAILBOX_ANSWERED,
};

enum { MAILBOX_COUNT = 32, MAILBOX_DATA_BYTES = 4096 };

struct agent_request {
	uint32_t kind;
	int32_t pid, tid; // as the process itself sees them
	uint64_t arguments[5];
};

struct letter {
	uint32_t is_unread, is_answered, has_command;
	struct agent_request request;
	int64_t answer;
	struct agent_command command;
	char data[MAILBOX_DATA_BYTES];
};

// Any process of the run can write any mailbox, and some may have fewer rights than others. So a mailbox only
// says that there is news: the letter lies in the asker's private memory, at the same index. The one here
// serves a process that an unprivileged controller cannot reach.
struct mailbox {
	_Alignas(64) uint32_t owner; // 0, or a process number
	uint32_t state;              // futex
	int32_t newborn;             // for REQUEST_FORKED, the child's pid: the owner is still its parent
	struct letter letter;
};
