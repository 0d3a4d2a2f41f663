// Modules, as clients see them.
#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "client/api/services.h"
#include "client/host/core/lock.h"

typedef VECTOR(module_segment_data_t) segment_list;

struct iterator {
	VECTOR(module_data_t *) modules;
	size_t next;
};

// Those that have been asked about, under host_lock().
static VECTOR(module_data_t *) descriptions;

// The starts of those whose code clients do not want to see, likewise.
static VECTOR(uint64_t) exempt;

static uint64_t *exemption_of(uint64_t start)
{
	vector_each(each, &exempt)
		if (*each == start)
			return each;
	return NULL;
}

static void set_exempt(uint64_t start, bool is_exempt)
{
	uint64_t *old = exemption_of(start);
	if (old)
		*old = exempt.items[--exempt.count];
	if (is_exempt)
		vector_push(&exempt, start);
}

bool dr_module_set_should_instrument(module_handle_t handle, bool should_instrument)
{
	host_lock();
	bool is_module = modules_holding((uint64_t)handle);
	set_exempt((uint64_t)handle, is_module && !should_instrument);
	host_unlock();
	return is_module;
}

// Any address in the module will do for its handle.
bool dr_module_should_instrument(module_handle_t handle)
{
	if (!__atomic_load_n(&exempt.count, __ATOMIC_RELAXED))
		return true;
	host_lock();
	const struct loaded_module *module = modules_holding((uint64_t)handle);
	bool should = !module || !exemption_of(module->start);
	host_unlock();
	return should;
}

static uint rights_of(Elf64_Word flags)
{
	return (flags & PF_R ? DR_MEMPROT_READ : 0) | (flags & PF_W ? DR_MEMPROT_WRITE : 0) |
	       (flags & PF_X ? DR_MEMPROT_EXEC : 0);
}

// From the headers in memory, which are there even if the file is not. Returns the entry point.
static app_pc read_layout(const struct loaded_module *module, segment_list *segments)
{
	Elf64_Ehdr header;
	const byte *base = (const byte *)module->start;
	if (!dr_safe_read(base, sizeof(header), &header, NULL) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return NULL;
	Elf64_Phdr it;
	for (size_t i = 0; i < header.e_phnum; i++) {
		if (!dr_safe_read(base + header.e_phoff + i * sizeof(it), sizeof(it), &it, NULL))
			break;
		uint64_t into_page = it.p_vaddr % PAGE_BYTES, start = module->bias + it.p_vaddr;
		if (it.p_type == PT_LOAD)
			vector_push(segments, (module_segment_data_t){
						      (app_pc)(start - into_page),
						      (app_pc)ROUND_UP(start + it.p_memsz, PAGE_BYTES),
						      rights_of(it.p_flags), it.p_offset - into_page });
	}
	return (app_pc)(module->bias + header.e_entry);
}

static module_data_t *describe(const struct loaded_module *module)
{
	segment_list segments = { 0 };
	struct stat facts = { 0 };
	RAW(newfstatat, AT_FDCWD, module->path, &facts, 0);
	const char *file_name = basename(module->path);
	const char *soname = module->file ? module_facts(module->file)->soname : NULL;
	module_data_t data = {
		.start = (app_pc)module->start,
		.end = (app_pc)module->end,
		.entry_point = read_layout(module, &segments),
		.names = { strcmp(module->name, file_name) != 0 ? module->name : soname, file_name,
			   facts.st_ino },
		.full_path = (char *)module->path,
		.contiguous = true,
		.preferred_base = (app_pc)(module->start - module->bias),
	};
	if (!segments.count)
		vector_push(&segments, (module_segment_data_t){ data.start, data.end, DR_MEMPROT_READ, 0 });
	for (size_t i = 1; i < segments.count; i++)
		data.contiguous &= segments.items[i].start <= segments.items[i - 1].end;
	data.segments = segments.items;
	data.num_segments = (uint)segments.count;
	module_data_t *copy = dr_copy_module_data(&data);
	vector_free(&segments);
	return copy;
}

static module_data_t **description_of(const struct loaded_module *module)
{
	vector_each(data, &descriptions)
		if ((uint64_t)(*data)->start == module->start)
			return data;
	return NULL;
}

module_data_t *module_described(const struct loaded_module *module)
{
	if (!module)
		return NULL;
	host_lock();
	module_data_t *copy = dr_copy_module_data(
		*(description_of(module) ?: vector_push(&descriptions, describe(module))));
	host_unlock();
	return copy;
}

void module_forget(const struct loaded_module *module)
{
	host_lock();
	module_data_t **data = description_of(module);
	if (data) {
		dr_free_module_data(*data);
		*data = descriptions.items[--descriptions.count];
	}
	host_unlock();
}

void module_forget_all(void)
{
	host_lock();
	vector_each(data, &descriptions)
		dr_free_module_data(*data);
	vector_free(&descriptions);
	vector_free(&exempt);
	host_unlock();
}

static size_t size_of_text(const char *text)
{
	return text ? strlen(text) + 1 : 0;
}

static void *placed(char **room, const void *bytes, size_t size)
{
	*room += size;
	return bytes ? memcpy(*room - size, bytes, size) : NULL;
}

// A copy is one block.
module_data_t *dr_copy_module_data(const module_data_t *data)
{
	if (!data)
		return NULL;
	const module_names_t *names = &data->names;
	size_t segments = data->num_segments * sizeof(*data->segments), path = size_of_text(data->full_path);
	size_t module_name = size_of_text(names->module_name), file_name = size_of_text(names->file_name);
	module_data_t *copy = dr_global_alloc(sizeof(*data) + segments + path + module_name + file_name);
	*copy = *data;
	char *room = (char *)(copy + 1);
	copy->segments = placed(&room, data->segments, segments);
	copy->full_path = placed(&room, data->full_path, path);
	copy->names.module_name = placed(&room, names->module_name, module_name);
	copy->names.file_name = placed(&room, names->file_name, file_name);
	return copy;
}

void dr_free_module_data(module_data_t *data)
{
	dr_global_free(data, 0);
}

static module_data_t *described_and_unlocked(const struct loaded_module *module)
{
	module_data_t *data = module_described(module);
	host_unlock();
	return data;
}

module_data_t *dr_lookup_module(byte *pc)
{
	host_lock();
	return described_and_unlocked(modules_holding((uint64_t)pc));
}

module_data_t *dr_lookup_module_by_name(const char *name)
{
	host_lock();
	return described_and_unlocked(name ? modules_named(name) : NULL);
}

module_data_t *dr_get_main_module(void)
{
	host_lock();
	return described_and_unlocked(modules_program());
}

const char *dr_module_preferred_name(const module_data_t *data)
{
	return data ? data->names.module_name ?: data->names.file_name : NULL;
}

bool dr_module_contains_addr(const module_data_t *data, app_pc addr)
{
	require(data, "the module is NULL");
	for (uint i = 0; i < data->num_segments; i++)
		if (addr >= data->segments[i].start && addr < data->segments[i].end)
			return true;
	return false;
}

dr_module_iterator_t *dr_module_iterator_start(void)
{
	struct iterator *iterator = allocate(1, sizeof(*iterator));
	host_lock();
	for (size_t i = 0; i < modules_count(); i++)
		vector_push(&iterator->modules, module_described(modules_at(i)));
	host_unlock();
	return (dr_module_iterator_t *)iterator;
}

bool dr_module_iterator_hasnext(dr_module_iterator_t *mi)
{
	const struct iterator *iterator = (struct iterator *)mi;
	require(iterator, "the iterator is NULL");
	return iterator->next < iterator->modules.count;
}

module_data_t *dr_module_iterator_next(dr_module_iterator_t *mi)
{
	struct iterator *iterator = (struct iterator *)mi;
	require(iterator && dr_module_iterator_hasnext(mi), "no module is left");
	return iterator->modules.items[iterator->next++];
}

void dr_module_iterator_stop(dr_module_iterator_t *mi)
{
	struct iterator *iterator = (struct iterator *)mi;
	require(iterator, "the iterator is NULL");
	while (dr_module_iterator_hasnext(mi))
		dr_free_module_data(dr_module_iterator_next(mi));
	vector_free(&iterator->modules);
	free(iterator);
}
