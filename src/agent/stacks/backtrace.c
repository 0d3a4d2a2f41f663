#include "agent/stacks/backtrace.h"

#include "agent/core/arenas.h"
#include "protocol/backtrace.h"
#include "runtime/calls.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

enum { CACHE_BITS = 12, WORD = 8, PLT_STUB_BYTES = 16, PLT_PUSH_END = 11 };

extern uint64_t real_returns[STUB_COUNT];

// What is known of one address in the program.
struct place {
	uint64_t frame;
	union {
		struct unwind_rule rule;
		uint64_t rule_bits;
		uint64_t original; // for a probe's trampoline: the address that it stands for
	};
};

// By return address. Threads share it without a lock: `check` mixes in the rest, so a torn entry misses.
static struct cached_place {
	_Alignas(32) uint64_t check;
	struct place place;
} cache[1 << CACHE_BITS];

static uint32_t unloads;

struct walk {
	uint64_t pc, sp, bp, bx;
	bool is_return; // `pc` is a return address
};

void backtrace_forget(void)
{
	__atomic_fetch_add(&unloads, 1, __ATOMIC_RELEASE);
	callers_forget();
}

uint64_t backtrace_salt(void)
{
	return (agent.run + (uint64_t)__atomic_load_n(&unloads, __ATOMIC_ACQUIRE) + 1) * GOLDEN;
}

// 0 for a bad address, which ends a walk.
static ALWAYS_INLINE uint64_t peek(uint64_t address)
{
	uint64_t word = 0;
	__asm__ volatile(".long %c2, 1f - . - 4; mov (%1), %0; 1:"
			 : "+&r"(word)
			 : "r"(address), "i"(SAFE_LOAD_MARKER));
	return word;
}

// Another thread may be unloading the module, so its arena is read with care.
static struct unwind_rule find_rule(uint64_t rows, uint32_t count, uint64_t offset)
{
	uint32_t low = 0;
	while (low < count) {
		uint32_t middle = low + (count - low) / 2;
		if ((uint32_t)peek(rows + middle * sizeof(struct unwind_row)) <= offset)
			low = middle + 1;
		else
			count = middle;
	}
	struct unwind_row row = { 0 };
	if (low && !safe_copy(&row, (const void *)(rows + (low - 1) * sizeof(row)), sizeof(row)))
		row.rule.kind = CFA_NONE;
	return row.rule;
}

const struct arena_entry *backtrace_module(uint64_t address, struct module_notes *notes_ret)
{
	for (uint32_t i = 0; i < agent_status.arena_count; i++) {
		const struct arena_entry *arena = &agent_status.arenas[i];
		if (address >= arena->module_start && address < arena->module_end && notes_of(arena) &&
		    safe_copy(notes_ret, notes_of(arena), sizeof(*notes_ret)) && notes_ret->frame_module)
			return arena;
	}
	return NULL;
}

static struct place look_up(uint64_t pc, bool is_return)
{
	uint64_t within = pc - is_return;
	struct place place = { .frame = (pc & FRAME_ADDRESS) | (is_return ? FRAME_IS_RETURN : 0) };
	struct module_notes notes;
	const struct arena_entry *arena = backtrace_module(within, &notes);
	if (arena) {
		place.frame -= arena->bias;
		place.frame |= (uint64_t)notes.frame_module << FRAME_MODULE_SHIFT;
		place.rule = find_rule(arena->start + notes.unwind_rows, notes.unwind_row_count,
				       within - arena->module_start);
		// Where Go's runtime switches stacks, only the frame pointer leads on.
		if (arena->is_go && place.rule.kind == CFA_NONE && is_return)
			place.rule = (struct unwind_rule){ .kind = CFA_RBP, .offset = 2 * WORD, .rbp = -2 };
	}
	if (pc == (uint64_t)agent_restorer)
		place.rule.kind = CFA_SIGNAL;
	// A restorer is returned to at its first byte.
	if (place.rule.kind == CFA_SIGNAL)
		place.frame &= ~FRAME_IS_RETURN;
	return place;
}

static ALWAYS_INLINE uint64_t real_address(const struct thread *thread, uint64_t address)
{
	if (__builtin_expect(address == (uint64_t)divert_target, 0))
		address = thread->view.diverted_return;
	if (__builtin_expect(is_stub(address), 0))
		address = real_returns[(address - (uint64_t)stubs) / STUB_BYTES];
	return address;
}

static ALWAYS_INLINE struct cached_place *cache_entry(uint64_t pc)
{
	return &cache[(pc ^ pc >> CACHE_BITS) % (1 << CACHE_BITS)];
}

static ALWAYS_INLINE bool recall(uint64_t pc, uint64_t salt, struct place *place_ret)
{
	const struct cached_place *entry = cache_entry(pc);
	place_ret->frame = __atomic_load_n(&entry->place.frame, __ATOMIC_RELAXED);
	place_ret->rule_bits = __atomic_load_n(&entry->place.rule_bits, __ATOMIC_RELAXED);
	return __builtin_expect((entry->check ^ place_ret->frame ^ place_ret->rule_bits) == (pc ^ salt), 1);
}

// A module may yet be loaded at an address that is in none.
static struct place remember(uint64_t pc, uint64_t salt, struct place place)
{
	if (place.frame >> FRAME_MODULE_SHIFT)
		*cache_entry(pc) = (struct cached_place){ pc ^ salt ^ place.frame ^ place.rule_bits, place };
	return place;
}

static ALWAYS_INLINE struct place place_of_return(uint64_t pc, uint64_t salt)
{
	struct place place;
	return recall(pc, salt, &place) ? place : remember(pc, salt, look_up(pc, true));
}

// A thread that stands in a trampoline is shown at the instruction that this stands for.
static bool leave_arena(struct walk *walk)
{
	uint64_t pc = walk->pc;
	walk->pc = arenas_original(pc, &walk->sp);
	return walk->pc != pc;
}

static struct place place_of_entry(struct walk hit, uint64_t salt)
{
	struct place place;
	uint64_t trampoline = hit.pc;
	if (recall(trampoline, ~salt, &place))
		return place;
	leave_arena(&hit);
	return remember(trampoline, ~salt,
			(struct place){ .frame = look_up(hit.pc, false).frame, .original = hit.pc });
}

static struct walk interrupted(uint64_t context)
{
	struct walk walk = { .pc = peek(context + UC_RIP),
			     .sp = peek(context + UC_RSP),
			     .bp = peek(context + UC_RBP),
			     .bx = peek(context + UC_RBX) };
	leave_arena(&walk);
	return walk;
}

static ALWAYS_INLINE uint64_t restored(uint64_t value, uint64_t cfa, int8_t saved)
{
	if (saved == SAVED_NOWHERE)
		return value;
	return saved == SAVED_UNKNOWN ? 0 : peek(cfa + (uint64_t)((int64_t)saved * WORD));
}

// Moves to the caller. Leaves a `pc` of 0 if there is none.
static ALWAYS_INLINE void step(const struct thread *thread, struct walk *walk, struct unwind_rule rule)
{
	uint64_t cfa = walk->sp + rule.offset;
	if (__builtin_expect(rule.kind != CFA_RSP, 0)) {
		if (rule.kind == CFA_RBP || rule.kind == CFA_RBX) {
			cfa = (rule.kind == CFA_RBP ? walk->bp : walk->bx) + rule.offset;
		} else if (rule.kind == CFA_AT_RSP) {
			cfa = peek(cfa) + WORD;
		} else if (rule.kind == CFA_AT_RBP) {
			cfa = peek(walk->bp + rule.offset);
			walk->bp = peek(walk->bp);
		} else if (rule.kind == CFA_PLT) {
			cfa = walk->sp + (walk->pc % PLT_STUB_BYTES >= PLT_PUSH_END ? 2 * WORD : WORD);
		} else {
			*walk = rule.kind == CFA_SIGNAL ? interrupted(walk->sp) : (struct walk){ 0 };
			return;
		}
		// A register that was lost; a fault would tell too, but slowly.
		if (cfa < PAGE_BYTES) {
			walk->pc = 0;
			return;
		}
	}
	*walk = (struct walk){ .pc = real_address(thread, peek(cfa - WORD)),
			       .sp = cfa,
			       .bp = restored(walk->bp, cfa, rule.rbp),
			       .bx = restored(walk->bx, cfa, rule.rbx),
			       .is_return = true };
}

static ALWAYS_INLINE void unwind(const struct thread *thread, struct walk walk, frame_visitor *visit,
				 void *user)
{
	static const struct unwind_rule return_on_top = { .kind = CFA_RSP, .offset = WORD };
	uint64_t salt = backtrace_salt();
	int64_t standing = thread->view.context.scratch[SCRATCH_STANDING];
	struct walk hit = { .pc = real_address(thread, *(uint64_t *)thread->view.program_sp),
			    .sp = thread->view.program_sp + WORD };
	if (standing == STANDS_AT_ENTRY) {
		struct place place = place_of_entry(hit, salt);
		if (!visit(user, place.original, place.frame))
			return;
	}
	if (standing != STANDS_WITHIN) {
		step(thread, &walk, return_on_top);
	} else if (thread->interruption.pc) {
		walk.pc = thread->interruption.pc;
		uint64_t cause = thread->interruption.cause;
		struct place place = look_up(walk.pc, false);
		if (!visit(user, cause, cause == walk.pc ? place.frame : look_up(cause, false).frame))
			return;
		step(thread, &walk, place.rule);
	} else if (leave_arena(&hit)) {
		walk = (struct walk){ .pc = hit.pc, .sp = hit.sp, .bp = walk.bp, .bx = walk.bx };
	}
	while (walk.pc) {
		struct place place = __builtin_expect(walk.is_return, 1) ? place_of_return(walk.pc, salt)
									 : look_up(walk.pc, false);
		if (!visit(user, walk.pc, place.frame))
			return;
		step(thread, &walk, place.rule);
	}
}

void backtrace_visit(uint64_t sp, uint64_t bp, uint64_t bx, frame_visitor *visit, void *user)
{
	unwind(this_thread(), (struct walk){ .sp = sp, .bp = bp, .bx = bx }, visit, user);
}

struct gathering {
	uint64_t *frames, last_address;
	uint32_t count, most;
};

static ALWAYS_INLINE bool gather(void *user, uint64_t pc, uint64_t frame)
{
	struct gathering *gathering = user;
	gathering->frames[gathering->count++] = frame;
	gathering->last_address = pc;
	return gathering->count < gathering->most;
}

static bool is_same_stack(const struct stored_stack *stored, const uint64_t *frames, uint32_t count)
{
	uint64_t difference = stored->count ^ count;
	for (uint32_t i = 0; i < count; i++)
		difference |= stored->frames[i] ^ frames[i];
	return !difference;
}

// Takes no lock, since a process may die at any moment. The loser of a race wastes its copy.
static uint32_t intern(const uint64_t *frames, uint32_t count)
{
	enum { MOST_STEPS = 1024 };
	struct stack_table *table = shared_part(agent.script->layout.stacks);
	uint64_t hash = 0;
	for (uint32_t i = 0; i < count; i++)
		hash = (hash << 7 | hash >> 57) + frames[i];
	uint32_t *bucket = &table->buckets[hash * GOLDEN >> (64 - STACK_BUCKET_BITS)];
	uint32_t first = __atomic_load_n(bucket, __ATOMIC_ACQUIRE), fresh = 0, steps = 0;
	while (steps++ < MOST_STEPS) {
		for (uint32_t id = first; id && steps++ < MOST_STEPS; id = stack_with_id(table, id)->next)
			if (is_same_stack(stack_with_id(table, id), frames, count))
				return id % STACK_WORDS;
		if (!fresh && table->used < STACK_WORDS)
			fresh = __atomic_fetch_add(&table->used, 1 + count, __ATOMIC_RELAXED) + 1;
		if (!fresh || fresh >= STACK_WORDS)
			break;
		struct stored_stack *stored = stack_with_id(table, fresh);
		*stored = (struct stored_stack){ first, count };
		memcpy(stored->frames, frames, count * sizeof(*frames));
		if (__atomic_compare_exchange_n(bucket, &first, fresh, false, __ATOMIC_RELEASE,
						__ATOMIC_ACQUIRE))
			return fresh;
	}
	count_loss(LOSS_STACKS);
	return 0;
}

int64_t runtime_unwind(struct script_context *context, uint64_t sp, uint64_t bp, uint64_t bx, int64_t wanted,
		       int64_t level)
{
	uint64_t frames[BACKTRACE_MOST_FRAMES];
	uint32_t most = context->layout->backtrace_frames;
	if (wanted != UNWIND_TO_ID && (uint64_t)level >= most)
		return 0;
	most = wanted == UNWIND_TO_ID ? most : (uint32_t)level + 1;
	struct gathering gathered = { .frames = frames, .most = most };
	unwind(this_thread(), (struct walk){ .sp = sp, .bp = bp, .bx = bx }, gather, &gathered);
	uint32_t count = gathered.count;
	if (wanted == UNWIND_TO_ID)
		return count ? intern(frames, count) : 0;
	if (count != most)
		return 0;
	return (int64_t)(wanted == UNWIND_TO_FRAME ? frames[level] : gathered.last_address);
}

int64_t runtime_frame_at(struct script_context *context, uint64_t address, int64_t is_return)
{
	(void)context;
	return (int64_t)look_up(address, is_return).frame;
}
