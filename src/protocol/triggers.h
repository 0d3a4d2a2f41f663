// Triggers: the probes that a signal fires, and no patch. They are samples and watches.
//
// The controller owns every perf event, so a process holds no descriptor and the events end with the
// controller. It opens them for each thread that a process has when it is probed; later threads inherit them.
// An event raises SIGTRAP in its thread, and the agent runs the handler with the interrupted registers.
#pragma once

#include <stdint.h>

enum {
	TRIGGER_LIMIT = 1024,
	SAMPLE_COUNTERS = 40,
	// The CPU's debug registers. Each covers 1, 2, 4 or 8 bytes, at a multiple of that.
	WATCH_SLOTS = 4,
	WATCH_SLOT_BYTES = 8,
	WATCH_KEPT_BYTES = 256, // of a variable, for $value and $old
	WATCH_MOST_BYTES = 16 << 20,
	WATCH_MOST_INPUTS =
		32, // the values that one condition, or one variable's address, is worked out from
};

// The high half of an event's `sig_data`. The low half is a slot, or WATCH_SLOTS + a sample's trigger.
#define PERF_TAG 0x5354594cULL

enum trigger_kind {
	TRIGGER_SAMPLE,
	TRIGGER_READ,
	TRIGGER_WRITE,
	TRIGGER_ACCESS,
	TRIGGER_CONDITION,
	TRIGGER_EDGE,
};

// In the script image, whose offsets these are. A trigger's index is also its site's number.
struct trigger {
	uint32_t kind; // enum trigger_kind
	uint32_t body;
	uint32_t locate; // a watch's other handler, which reads all that the watch depends on; or 0
	uint32_t name;   // 0, or the number by which handlers set and clear it
	uint32_t place;
	// The kernel merges the signals of events that fall together. So the samples of one counter share the
	// event of the most frequent, which starts a list of them.
	uint32_t next_sample; // 0, or 1 + an index
	uint32_t counter;     // below SAMPLE_COUNTERS
	uint64_t share;       // of the event's signals, out of WHOLE_SHARE
};

#define WHOLE_SHARE (UINT64_C(1) << 32)

// What lowered code asks of RUNTIME_WATCH, with its arguments.
enum watch_call {
	// address, size. Where to read those bytes: in the snapshot, if it has them. A `locate` handler adds
	// them to it.
	WATCH_SEE,
	WATCH_LINK, // the same for a word that the loader sets once, which is added only until then
	// For a `locate` handler.
	WATCH_FOUND,  // the process has loaded the module
	WATCH_TARGET, // address, size: the variable itself
	WATCH_TERM, // value, name, enum term_kind: one variable of a condition; the name is 0 if it cannot be
		    // read
	// For a watch's own handler.
	WATCH_VIEW,    // the address of the `struct watch_view`
	WATCH_VERDICT, // the condition's truth; gives whether the handler is to go on
	// For any handler. The first RAISES.
	WATCH_SET,   // name, address, size
	WATCH_CLEAR, // name, address; gives whether there was such a watch
};

enum term_kind { TERM_INTEGER, TERM_POINTER, TERM_FLOAT };

struct watch_view {
	uint64_t address, length, is_write, has_changed;
	uint64_t is_pointer, is_float; // for a condition
	const char *name;              // of the condition's variable that has changed; "" at the first check
	// An integer of unknown type is extended to a word.
	_Alignas(16) uint8_t value[WATCH_KEPT_BYTES], old[WATCH_KEPT_BYTES];
};

// The answer to REQUEST_PROTECTION is this, or PROT_* added to the end of the mapping.
enum { PROTECTION_UNMAPPED = 0x100 };

// How much of the start of a run of bytes one slot can cover.
static inline uint64_t watch_piece_size(uint64_t start, uint64_t size)
{
	uint64_t piece = WATCH_SLOT_BYTES;
	while (start % piece || piece > size)
		piece /= 2;
	return piece;
}
