#include "client/cache/store/regions.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "client/boot/raw.h"
#include "client/cache/store/store.h"
#include "client/host/core/machine.h"
#include "client/host/modules.h"
#include "client/host/recovery.h"
#include "process/mappings.h"

enum traits { EXECUTABLE = 1, WRITABLE = 2, SHARED = 4, FROM_FILE = 8, SEALED = 16, UNREADABLE = 32 };

struct region {
	uint64_t start, end;
	enum traits traits;
};

// Sorted. Only memory that is executable or shared is listed, and a module's read-only data.
static VECTOR(struct region) regions;
static bool are_known;

// The first that ends past the address.
static size_t position_of(uint64_t address)
{
	size_t low = 0, high = regions.count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (regions.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void make_room(void *unused)
{
	(void)unused;
	vector_reserve(&regions, 2);
}

// vector_splice() calls the C library, and making that safe would add half to the cost of an mprotect().
static void set(uint64_t start, uint64_t end, enum traits traits)
{
	if (regions.count + 2 > regions.capacity)
		thread_call_freely(make_room, NULL);
	struct region *all = regions.items, added[3];
	size_t first = position_of(start), last = first, count = 0;
	while (last < regions.count && all[last].start < end)
		last++;
	if (first < last && all[first].start < start)
		added[count++] = (struct region){ all[first].start, start, all[first].traits };
	if (traits & (EXECUTABLE | SHARED | SEALED))
		added[count++] = (struct region){ start, end, traits };
	if (first < last && all[last - 1].end > end)
		added[count++] = (struct region){ end, all[last - 1].end, all[last - 1].traits };
	move_plainly(all + first + count, all + last, (regions.count - last) * sizeof(*all));
	move_plainly(all + first, added, count * sizeof(*all));
	regions.count += count - (last - first);
}

static enum traits traits_of(int protection)
{
	if (protection == PROT_EXEC)
		return EXECUTABLE | UNREADABLE;
	return (protection & PROT_EXEC ? EXECUTABLE : 0) | (protection & PROT_WRITE ? WRITABLE : 0);
}

void regions_emptied(uint64_t start, uint64_t end)
{
	for (size_t i = position_of(start); i < regions.count && regions.items[i].start < end; i++)
		if (regions.items[i].traits & (EXECUTABLE | SEALED))
			stores_flush(regions.items[i].start > start ? regions.items[i].start : start,
				     regions.items[i].end < end ? regions.items[i].end : end);
}

void regions_unmapped(uint64_t start, uint64_t end)
{
	regions_mapped(start, end, PROT_NONE, MAP_PRIVATE);
}

void regions_mapped(uint64_t start, uint64_t end, int protection, int flags)
{
	regions_emptied(start, end);
	if (start < end)
		set(start, end,
		    traits_of(protection) | ((flags & MAP_TYPE) != MAP_PRIVATE ? SHARED : 0) |
			    (flags & MAP_ANONYMOUS ? 0 : FROM_FILE));
}

void regions_protected(uint64_t start, uint64_t end, int protection)
{
	while (start < end) {
		size_t at = position_of(start);
		bool is_listed = at < regions.count && regions.items[at].start <= start;
		uint64_t stop = at == regions.count ? end
				: is_listed         ? regions.items[at].end
						    : regions.items[at].start;
		enum traits old = is_listed ? regions.items[at].traits : 0;
		enum traits traits = (old & (SHARED | FROM_FILE)) | traits_of(protection);
		if (protection == PROT_READ && !(old & SHARED) && modules_holding(start))
			traits |= SEALED;
		stop = stop < end ? stop : end;
		if (traits != old) {
			regions_emptied(start, stop);
			set(start, stop, traits);
		}
		start = stop;
	}
}

bool regions_matter(uint64_t start, uint64_t end)
{
	size_t at = position_of(start);
	return at < regions.count && regions.items[at].start < end;
}

void regions_doubt(void)
{
	are_known = false;
}

static void read_mappings(void *unused)
{
	(void)unused;
	scoped_mappings mappings = { 0 };
	struct error err;
	are_known =
		host.agent->allows(SYS_openat) && proc_mappings(host.pid, &mappings, &err) && mappings.count;
	if (!are_known)
		return;
	regions.count = 0;
	vector_each(each, &mappings) {
		int protection = (each->is_readable ? PROT_READ : 0) | (each->is_writable ? PROT_WRITE : 0) |
				 (each->is_executable ? PROT_EXEC : 0);
		enum traits traits = traits_of(protection) | (each->is_shared ? SHARED : 0);
		if (!traits && each->is_readable && modules_holding(each->start))
			traits = SEALED;
		set(each->start, each->end, traits | (each->inode ? FROM_FILE : 0));
	}
}

// Protection keys keep execute-only code from being read, and so from being translated.
static bool make_readable(struct region *region)
{
	if ((region->traits & UNREADABLE) && host.agent->allows(SYS_mprotect) &&
	    !RAW(mprotect, region->start, region->end - region->start, PROT_READ | PROT_EXEC))
		region->traits &= ~UNREADABLE;
	return !(region->traits & UNREADABLE);
}

static const struct region *executable_at(uint64_t pc)
{
	size_t at = position_of(pc);
	bool is_code = at < regions.count && regions.items[at].start <= pc &&
		       (regions.items[at].traits & EXECUTABLE);
	return is_code && make_readable(&regions.items[at]) ? &regions.items[at] : NULL;
}

// Where /proc cannot be read, whatever is readable is taken for code that may change.
static bool guess(uint64_t pc, struct code_extent *extent_ret)
{
	uint8_t byte;
	*extent_ret = (struct code_extent){ (pc & -PAGE_BYTES) + PAGE_BYTES, true };
	if (host_safe_copy(&byte, (void *)extent_ret->end, 1))
		extent_ret->end += PAGE_BYTES;
	return host_safe_copy(&byte, (void *)pc, 1);
}

// That of the code which was last asked about.
static struct {
	uint64_t start, end, plt_start, plt_end, flush_count;
} latest;

static bool is_in_module(uint64_t pc)
{
	if (latest.flush_count == flush_count && pc >= latest.start && pc < latest.end)
		return true;
	const struct loaded_module *module = modules_holding(pc);
	if (!module)
		return false;
	const struct module_facts *facts = module->file ? module_facts(module->file) : NULL;
	latest =
		(__typeof__(latest)){ module->start, module->end, facts ? facts->plt_start + module->bias : 0,
				      facts ? facts->plt_end + module->bias : 0, flush_count };
	return true;
}

bool regions_may_be_stub(uint64_t pc)
{
	return pc >= latest.plt_start && pc < latest.plt_end;
}

bool regions_peek(uint64_t pc, struct code_extent *extent_ret)
{
	const struct region *region = executable_at(pc);
	if (!region)
		return false;
	// A private mapping shows what is written to its file. The loader's files are trusted to stay as they
	// are.
	*extent_ret = (struct code_extent){ region->end, region->traits & (WRITABLE | SHARED) };
	if ((region->traits & FROM_FILE) && !extent_ret->is_changeable)
		extent_ret->is_changeable = !is_in_module(pc);
	// An instruction may run on into the next region.
	if (region->end - pc < 16 && executable_at(region->end))
		*extent_ret = (struct code_extent){ region->end + 16, true };
	return true;
}

bool regions_find(uint64_t pc, struct code_extent *extent_ret)
{
	if (are_known && regions_peek(pc, extent_ret))
		return true;
	thread_call_freely(read_mappings, NULL);
	return regions_peek(pc, extent_ret) || (!are_known && guess(pc, extent_ret));
}

bool regions_is_sealed(uint64_t address)
{
	size_t at = position_of(address);
	return at < regions.count && regions.items[at].start <= address &&
	       (regions.items[at].traits & SEALED);
}
