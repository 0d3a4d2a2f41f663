#include "client/cache/store/stops.h"

#include "client/cache/store/store.h"
#include "client/host/core/heap.h"
#include "client/host/core/lock.h"
#include "client/host/modules.h"

struct stop {
	uint64_t address;
	struct site *site; // or NULL
	const struct rseq_cs *sequence;
	uint32_t function_size;
	bool is_return;
	bool is_awaited; // and no older copy leads past it
};

// Hits read it without the lock, so an address keeps its slot, and an outgrown table is not freed.
static struct table {
	size_t count, capacity;
	struct stop of[];
} * table;

static struct stop *slot_in(struct table *stops, uint64_t address)
{
	for (size_t i = address * 0x9e3779b97f4a7c15 >> 32;; i++) {
		struct stop *stop = &stops->of[i & (stops->capacity - 1)];
		uint64_t found = __atomic_load_n(&stop->address, __ATOMIC_ACQUIRE);
		if (found == address || !found)
			return stop;
	}
}

static const struct stop *stop_at(uint64_t address)
{
	static const struct stop none;
	struct table *stops = __atomic_load_n(&table, __ATOMIC_ACQUIRE);
	const struct stop *stop = stops ? slot_in(stops, address) : &none;
	return stop->address == address ? stop : &none;
}

static void grow(void)
{
	size_t capacity = table ? 2 * table->capacity : 256;
	struct table *grown = heap_allocate(sizeof(*grown) + capacity * sizeof(*grown->of));
	if (!grown)
		cache_give_up("there is no memory left", 0);
	*grown = (struct table){ table ? table->count : 0, capacity };
	for (size_t i = 0; i < capacity; i++)
		grown->of[i] = (struct stop){ 0 };
	for (size_t i = 0; table && i < table->capacity; i++)
		if (table->of[i].address)
			*slot_in(grown, table->of[i].address) = table->of[i];
	__atomic_store_n(&table, grown, __ATOMIC_RELEASE);
}

static struct stop *make_stop(uint64_t address)
{
	if (!table || 3 * table->count >= table->capacity)
		grow();
	struct stop *stop = slot_in(table, address);
	table->count += !stop->address;
	__atomic_store_n(&stop->address, address, __ATOMIC_RELEASE);
	return stop;
}

void stops_add_site(struct site *site)
{
	struct stop *stop = make_stop(site->address);
	if (stop->site == site)
		return;
	const struct loaded_module *module = site->module;
	stop->function_size =
		site->is_entry ? module_function_at(module->file, site->address - module->bias)->size : 0;
	__atomic_store_n(&stop->site, site, __ATOMIC_RELEASE);
	stores_flush(site->address, site->address + 1);
}

void stops_remove(uint64_t start, uint64_t end)
{
	for (size_t i = 0; table && i < table->capacity; i++) {
		struct stop *stop = &table->of[i];
		if (stop->address >= start && stop->address < end) {
			__atomic_store_n(&stop->site, NULL, __ATOMIC_RELEASE);
			stop->sequence = NULL;
			stop->is_return = stop->is_awaited = false;
		}
	}
}

bool stops_has_site(uint64_t pc)
{
	if (!table)
		return false;
	const struct stop *stop = stop_at(pc);
	return stop->site || stop->sequence;
}

void stops_add_sequence(const struct rseq_cs *sequence)
{
	make_stop(sequence->start_ip)->sequence = sequence;
	stores_flush(sequence->start_ip, sequence->start_ip + 1);
}

const struct rseq_cs *stops_sequence(struct place place)
{
	const struct stop *stop = stop_at(place.pc);
	return !stop->site || place.way == WAY_PAST_SITE ? stop->sequence : NULL;
}

struct site *stops_site_at(uint64_t pc)
{
	return __atomic_load_n(&stop_at(pc)->site, __ATOMIC_ACQUIRE);
}

bool stops_has_return(uint64_t pc)
{
	return stop_at(pc)->is_return;
}

bool stops_is_loop(uint64_t from, uint64_t to)
{
	return from >= to && stop_at(to)->site && from - to < stop_at(to)->function_size;
}

// The call before it is translated anew, and gets another landing.
void stops_add_return(uint64_t address)
{
	if (!address || __atomic_load_n(&stop_at(address)->is_awaited, __ATOMIC_ACQUIRE))
		return;
	host_lock();
	struct stop *stop = make_stop(address);
	if (!stop->is_return) {
		stop->is_return = true;
		stores_flush(address - 1, address + 1);
	}
	__atomic_store_n(&stop->is_awaited, true, __ATOMIC_RELEASE);
	host_unlock();
}
