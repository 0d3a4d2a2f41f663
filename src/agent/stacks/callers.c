// Tests `.caller` and `.within` on the stack as it is, so calls that began before an attach count, and
// longjmp and exceptions need no care.
#include "protocol/callers.h"

#include "agent/stacks/backtrace.h"
#include "protocol/backtrace.h"
#include "runtime/calls.h"

enum { CACHE_SIZE = 1024, MOST_FRAMES = 1 << 16 };

struct refused_callers refused_callers[CALLER_GLOB_LIMIT];
static uint32_t refusing_globs;

// What the globs make of an address. A function that has made a tail call has no frame, but the call that
// led to it is still there before the return address.
struct matches {
	uint32_t globs, entry;               // of the function that holds it
	uint32_t callee_globs, callee_entry; // of the one that was called from there
	uint64_t inlined_globs;              // of the inlined copies that hold it
};

// As in backtrace.c, a torn entry misses.
static struct cached_matches {
	_Alignas(32) uint64_t check;
	union packed_matches {
		struct matches matches;
		uint64_t words[3];
	} packed;
} cache[CACHE_SIZE];

struct inquiry {
	enum caller_test test;
	uint32_t glob, level, wanted_level;
	uint32_t own_entry; // of the innermost function, if it matches any glob
	uint64_t salt;
	bool holds, never_holds; // the latter, for any function that returns to that caller
};

void callers_forget(void)
{
	for (uint32_t globs = __atomic_exchange_n(&refusing_globs, 0, __ATOMIC_ACQ_REL); globs;
	     globs &= globs - 1)
		memset(&refused_callers[__builtin_ctz(globs)], 0, sizeof(*refused_callers));
}

// False if the address is in no module. Another thread may be unloading it.
static bool find_range(uint64_t address, bool is_inlined, struct caller_range *range_ret)
{
	struct module_notes notes;
	const struct arena_entry *arena = backtrace_module(address, &notes);
	*range_ret = (struct caller_range){ 0 };
	if (!arena)
		return false;
	struct caller_table table = is_inlined ? notes.inlined_callers : notes.callers;
	const struct caller_range *ranges = (const void *)(arena->start + table.offset);
	uint32_t in_file = (uint32_t)(address - arena->bias);
	for (uint32_t low = 0, high = table.count; low < high;) {
		uint32_t middle = low + (high - low) / 2;
		struct caller_range range;
		if (!safe_copy(&range, &ranges[middle], sizeof(range)))
			break;
		if (in_file - range.start < range.size)
			*range_ret = range;
		if (range.start <= in_file)
			low = middle + 1;
		else
			high = middle;
	}
	return true;
}

// Where `call *slot(%rip)` or `jmp *slot(%rip)` leads, if the code at the address has that opcode; or 0.
static uint64_t through_slot(uint64_t address, uint16_t opcode)
{
	struct __attribute__((packed)) {
		uint16_t opcode;
		int32_t distance;
	} code;
	uint64_t target;
	return safe_copy(&code, (const void *)address, sizeof(code)) && code.opcode == opcode &&
			       safe_copy(&target, (const void *)(address + sizeof(code) + code.distance),
					 sizeof(target))
		       ? target
		       : 0;
}

// The function that the call before a return address names, also through the PLT; or 0.
static uint64_t callee_before(uint64_t address)
{
	enum { CALL = 0xe8, CALL_SLOT = 0x15ff, JUMP_SLOT = 0x25ff, BND = 0xf2 };
	static const uint32_t endbr = 0xfa1e0ff3;
	struct __attribute__((packed)) {
		uint8_t opcode;
		int32_t distance;
	} call;
	struct __attribute__((packed)) {
		uint32_t first;
		uint8_t next;
	} stub;
	if (!safe_copy(&call, (const void *)(address - sizeof(call)), sizeof(call)) || call.opcode != CALL)
		return through_slot(address - sizeof(call) - 1, CALL_SLOT);
	uint64_t target = address + call.distance;
	struct caller_range range;
	if (!find_range(target, false, &range) || range.globs ||
	    !safe_copy(&stub, (const void *)target, sizeof(stub)))
		return target;
	return through_slot(target + (stub.first == endbr ? sizeof(endbr) + (stub.next == BND) : 0),
			    JUMP_SLOT);
}

static uint64_t digest(const union packed_matches *packed)
{
	return packed->words[0] ^ (packed->words[1] ^ packed->words[2] * GOLDEN) * GOLDEN;
}

// False if it is in no module, where one may yet be loaded.
static bool match(uint64_t pc, bool is_return, uint64_t salt, struct matches *matches_ret)
{
	struct cached_matches *entry = &cache[(pc ^ pc / CACHE_SIZE) % CACHE_SIZE];
	uint64_t key = pc ^ (is_return ? salt : ~salt);
	union packed_matches packed;
	for (size_t i = 0; i < sizeof(packed.words) / sizeof(*packed.words); i++)
		packed.words[i] = __atomic_load_n(&entry->packed.words[i], __ATOMIC_RELAXED);
	*matches_ret = packed.matches;
	if ((entry->check ^ digest(&packed)) == key)
		return true;
	struct caller_range own, inlined, callee = { 0 };
	bool is_in_module = find_range(pc - is_return, false, &own);
	find_range(pc - is_return, true, &inlined);
	if (is_return)
		find_range(callee_before(pc), false, &callee);
	*matches_ret = packed.matches =
		(struct matches){ own.globs, own.entry, callee.globs, callee.entry, inlined.globs };
	if (is_in_module)
		*entry = (struct cached_matches){ key ^ digest(&packed), packed };
	return is_in_module;
}

static bool examine(void *user, uint64_t pc, uint64_t frame)
{
	struct inquiry *inquiry = user;
	struct matches matches;
	bool is_lasting = match(pc, frame & FRAME_IS_RETURN, inquiry->salt, &matches);
	// An inlined copy is not its own caller.
	uint64_t globs = matches.globs | (inquiry->test == TEST_OWN_FRAME ? 0 : matches.inlined_globs);
	bool is_inside = globs >> inquiry->glob & 1, has_called = matches.callee_globs >> inquiry->glob & 1;
	if (inquiry->test == TEST_ANY_FRAME) {
		inquiry->holds = is_inside || has_called;
		return !inquiry->holds && ++inquiry->level < MOST_FRAMES;
	}
	if (inquiry->level++ < inquiry->wanted_level) {
		inquiry->own_entry = matches.entry;
		return true;
	}
	inquiry->holds = is_inside || (has_called && matches.callee_entry != inquiry->own_entry);
	inquiry->never_holds = is_lasting && !is_inside && !has_called;
	return false;
}

// A return's backtrace starts in the caller, so only the site tells which function it is in.
static void begin_at_return(struct inquiry *inquiry, uint64_t site)
{
	const struct shared_site *sites = shared_part(agent.script->layout.sites);
	inquiry->own_entry = __atomic_load_n(&sites[site % SITE_LIMIT].address, __ATOMIC_RELAXED);
	inquiry->wanted_level = 0;
}

int64_t runtime_is_called(struct script_context *context, uint64_t sp, uint64_t bp, uint64_t bx, int64_t test,
			  uint64_t site)
{
	uint32_t glob = (uint32_t)test % CALLER_GLOB_LIMIT;
	struct inquiry inquiry = { .test = (enum caller_test)(test - glob),
				   .glob = glob,
				   .salt = backtrace_salt() };
	inquiry.wanted_level = inquiry.test == TEST_CALLER;
	int64_t standing = context->scratch[SCRATCH_STANDING];
	if (standing == STANDS_AT_RETURN)
		begin_at_return(&inquiry, site);
	backtrace_visit(sp, bp, bx, examine, &inquiry);
	uint64_t address;
	if (inquiry.never_holds && standing != STANDS_WITHIN &&
	    safe_copy(&address, (const void *)sp, sizeof(address)) &&
	    refused_callers[glob].negated[(uint8_t)address] != -address) {
		__atomic_fetch_or(&refusing_globs, 1U << glob, __ATOMIC_RELEASE);
		__atomic_store_n(&refused_callers[glob].negated[(uint8_t)address], -address,
				 __ATOMIC_RELAXED);
	}
	return inquiry.holds;
}
