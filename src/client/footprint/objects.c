#include "client/footprint/objects.h"

#include <link.h>

// With lazy binding these slots lie outside the part that is made read-only. One that is not yet bound leads
// to the loader's resolver.
static void add_linkage_slots(struct objects *objects, const struct dl_phdr_info *info,
			      const Elf64_Dyn *entry)
{
	enum { RESERVED_SLOTS = 3 };
	uint64_t table = 0, count = 0;
	for (; entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == DT_PLTGOT)
			table = entry->d_un.d_ptr; // the loader has relocated it
		else if (entry->d_tag == DT_PLTRELSZ)
			count = entry->d_un.d_val / sizeof(Elf64_Rela);
	}
	uint64_t start = table + RESERVED_SLOTS * sizeof(void *);
	if (table > info->dlpi_addr)
		vector_push(&objects->bound, (struct object_range){ start, start + count * sizeof(void *) });
}

static int add_object(struct dl_phdr_info *info, size_t size, void *user)
{
	(void)size;
	struct objects *objects = user;
	for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
		uint64_t start = info->dlpi_addr + part->p_vaddr;
		struct object_range range = { start, start + part->p_memsz };
		if (part->p_type == PT_LOAD && part->p_flags == (PF_R | PF_X))
			vector_push(&objects->code, range);
		else if (part->p_type == PT_GNU_RELRO)
			vector_push(&objects->bound, range);
		else if (part->p_type == PT_DYNAMIC)
			add_linkage_slots(objects, info, (const Elf64_Dyn *)start);
	}
	return 0;
}

void objects_list(struct objects *objects)
{
	dl_iterate_phdr(add_object, objects);
}

void objects_free(struct objects *objects)
{
	vector_free(&objects->code);
	vector_free(&objects->bound);
}

size_t objects_code_at(const struct objects *objects, uint64_t address)
{
	vector_each(range, &objects->code)
		if (address >= range->start && address < range->end)
			return range->end - address;
	return 0;
}

bool objects_is_bound_slot(const struct objects *objects, uint64_t address)
{
	vector_each(range, &objects->bound)
		if (address >= range->start && address + sizeof(void *) <= range->end)
			return true;
	return false;
}

static int note_unloads(struct dl_phdr_info *info, size_t size, void *user)
{
	(void)size;
	*(uint64_t *)user = info->dlpi_subs;
	return 1;
}

uint64_t objects_unloads(void)
{
	uint64_t unloads = 0;
	dl_iterate_phdr(note_unloads, &unloads);
	return unloads;
}
