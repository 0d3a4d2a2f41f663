#include "client/instrument/counters.h"

#include "client/cache/store/inserted.h"
#include "client/host/core/heap.h"
#include "client/host/core/host.h"
#include "client/host/core/lock.h"
#include "client/instrument/loans.h"

enum { SPREAD_COUNTERS = 8, SHARES = 64 };

// Only blocks write the shares, so gathering needs no lock against them.
struct spread {
	void *counter;
	opnd_size_t size;
	unsigned next_share;
	uint64_t gathered;
	_Alignas(64) uint64_t shares[SHARES];
};

bool counters_are_spread;
static bool may_not_spread;
static struct lock adding;
static struct spread spreads[SPREAD_COUNTERS];
static unsigned spread_count;

static void gather(struct spread *spread)
{
	uint64_t before = __atomic_load_n(&spread->gathered, __ATOMIC_ACQUIRE), sum;
	do {
		sum = 0;
		for (int i = 0; i < SHARES; i++)
			sum += __atomic_load_n(&spread->shares[i], __ATOMIC_RELAXED);
		if (sum == before)
			return;
	} while (!__atomic_compare_exchange_n(&spread->gathered, &before, sum, false, __ATOMIC_ACQ_REL,
					      __ATOMIC_ACQUIRE));
	if (spread->size == OPSZ_8)
		__atomic_add_fetch((uint64_t *)spread->counter, sum - before, __ATOMIC_RELAXED);
	else
		__atomic_add_fetch((uint32_t *)spread->counter, (uint32_t)(sum - before), __ATOMIC_RELAXED);
}

void counters_gather(void)
{
	for (unsigned i = 0; i < __atomic_load_n(&spread_count, __ATOMIC_ACQUIRE); i++)
		gather(&spreads[i]);
}

void counters_stop_spreading(void)
{
	if (may_not_spread || __atomic_exchange_n(&may_not_spread, true, __ATOMIC_SEQ_CST) ||
	    !counters_are_spread)
		return;
	cache_unlink_all();
	counters_gather();
}

void counters_forget(void)
{
	counters_are_spread = may_not_spread = false;
	for (; spread_count; spread_count--)
		spreads[spread_count - 1] = (struct spread){ 0 };
}

static struct spread *spread_of(const struct count *count)
{
	unsigned known = __atomic_load_n(&spread_count, __ATOMIC_ACQUIRE);
	for (unsigned i = 0; i < known; i++)
		if (spreads[i].counter == count->address)
			return spreads[i].size == count->size ? &spreads[i] : NULL;
	if (known == SPREAD_COUNTERS || !client_holding((uint64_t)count->address) || !lock_try(&adding))
		return NULL;
	struct spread *spread = spread_count == known ? &spreads[known] : NULL;
	if (spread) {
		*spread = (struct spread){ .counter = count->address, .size = count->size };
		__atomic_store_n(&spread_count, known + 1, __ATOMIC_RELEASE);
		__atomic_store_n(&counters_are_spread, true, __ATOMIC_SEQ_CST);
	}
	lock_release(&adding);
	return spread;
}

// Blocks that are built one after the other tend to run so too, and get different shares.
static void *word_for(const struct count *count)
{
	struct spread *spread = host.is_private && !may_not_spread ? spread_of(count) : NULL;
	if (!spread)
		return count->address;
	return &spread->shares[__atomic_fetch_add(&spread->next_share, 1, __ATOMIC_RELAXED) % SHARES];
}

struct borrowed {
	enum gpr which;
	bool is_saved;
};

static struct borrowed borrow(const struct place *at, uint32_t allowed, uint32_t dead, unsigned slot)
{
	dead &= allowed;
	if (dead)
		return (struct borrowed){ (enum gpr)__builtin_ctz(dead), false };
	enum gpr which = least_needed(at->where, allowed);
	PUT(at, mov_st, brief_slot(slot), whole(which));
	return (struct borrowed){ which, true };
}

static void give_back(const struct place *at, struct borrowed borrowed, unsigned slot)
{
	if (borrowed.is_saved)
		PUT(at, mov_ld, whole(borrowed.which), brief_slot(slot));
}

static void put_addition(const struct place *at, opnd_t word, struct count count, uint32_t dead)
{
	bool keeps_flags = (dead & LIVE_FLAGS) != LIVE_FLAGS;
	if (keeps_flags && !count.is_locked) {
		struct borrowed sum = borrow(at, LENDABLE_GPRS & ~gprs_in(word), dead, 1);
		opnd_t value = part_of(sum.which, count.size);
		PUT(at, mov_ld, value, word);
		PUT(at, lea, value, sum_of(sum.which, count.amount));
		PUT(at, mov_st, word, value);
		give_back(at, sum, 1);
		return;
	}
	struct borrowed rax = { 0 };
	if (keeps_flags) {
		rax = borrow(at, GPR_BIT(RAX), dead, 1);
		put_flags_into_rax(at);
	}
	instr_t *add = PUT(at, add, word, OPND_CREATE_INT_32OR8(count.amount));
	if (count.is_locked)
		LOCK(add);
	if (keeps_flags)
		put_flags_from_rax(at);
	give_back(at, rax, 1);
}

static void put_count(const struct place *at, struct count count, uint32_t dead)
{
	if (heap_can_reach(count.address)) {
		put_addition(at, opnd_create_rel_addr(count.address, count.size), count, dead);
		return;
	}
	struct borrowed base = borrow(at, LENDABLE_GPRS & ~GPR_BIT(RAX), dead, 0);
	put_constant(at, base.which, (int64_t)count.address);
	put_addition(at, opnd_create_base_disp(id_of(base.which), DR_REG_NULL, 0, 0, count.size), count,
		     dead);
	give_back(at, base, 0);
}

// In a block it is a label until the end: only then is it known what is dead.
void counters_insert(const struct place *at, struct count count)
{
	_Static_assert(sizeof(count) <= sizeof(dr_instr_label_data_t), "a label holds a count");
	if (building_of(at->drcontext)->block != at->list) {
		put_count(at, count, 0);
		return;
	}
	instr_t *label = with_note(PUT(at, label), NOTE_COUNTER);
	__builtin_memcpy(instr_get_label_data_area(label), &count, sizeof(count));
}

void instrumentation_begin(struct host_thread *thread, instrlist_t *block)
{
	*building_of(thread) = (struct building){ .block = block };
}

void instrumentation_finish(struct host_thread *thread, instrlist_t *block)
{
	building_of(thread)->block = NULL;
	bool has_counters = false, has_other_code = false;
	for (instr_t *instr = instrlist_first(block); instr; instr = instr_get_next(instr)) {
		has_counters |= has_note(instr, NOTE_COUNTER);
		has_other_code |= instr_is_meta(instr) && !instr_is_label(instr);
	}
	if (has_other_code)
		counters_stop_spreading();
	for (instr_t *instr = instrlist_first(block); has_counters && instr; instr = instr_get_next(instr)) {
		if (!has_note(instr, NOTE_COUNTER))
			continue;
		struct count count;
		__builtin_memcpy(&count, instr_get_label_data_area(with_note(instr, 0)), sizeof(count));
		count.address = word_for(&count);
		uint32_t dead = dead_at(instr, LIVE_FLAGS | LENDABLE_GPRS, SEEN_BY_HANDLERS);
		put_count(PLACE(thread, block, instr), count, dead);
	}
}
