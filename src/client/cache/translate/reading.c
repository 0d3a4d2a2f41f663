#include "client/cache/translate/reading.h"

#include "client/cache/store/regions.h"
#include "client/cache/store/stops.h"
#include "client/host/recovery.h"

bool reading_open(struct reading *reading, uint64_t pc)
{
	struct code_extent extent;
	if (!regions_find(pc, &extent))
		return false;
	uint64_t available = extent.end - pc, most = extent.is_changeable ? 256 : BLOCK_MOST_BYTES;
	uint64_t size = available < most ? available : most;
	reading->start = pc;
	reading->is_changeable = extent.is_changeable;
	reading->bytes = (const uint8_t *)pc;
	if (extent.is_changeable || available < 2UL * OUTLINE_READS) {
		size = host_safe_copy(reading->copy, (void *)pc, size);
		reading->bytes = reading->copy;
	} else if (size > available - OUTLINE_READS) {
		size = available - OUTLINE_READS;
	}
	reading->end = pc + size;
	return size && outline_of(reading->bytes).size <= size;
}

unsigned reading_cut(struct reading *reading, unsigned most)
{
	uint64_t size = 0;
	unsigned count = 0;
	for (bool is_last = false; !is_last && reading->start + size < reading->end;) {
		const uint8_t *bytes = reading->bytes + size;
		struct outline outline = outline_of(bytes);
		if (reading->start + size + outline.size > reading->end ||
		    (count && outline.role == ROLE_INVALID))
			break;
		size += outline.size;
		// A store may be to the very next instruction.
		is_last = ++count == most || stops_has_site(reading->start + size) ||
			  outline_is_transfer(outline) ||
			  (outline.role == ROLE_SAVES_FPU && cache_options.translate_fpu_pc) ||
			  (reading->is_changeable && outline_may_store(outline, bytes));
	}
	reading->end = reading->start + size;
	return count;
}
