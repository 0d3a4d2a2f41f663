// The table of the running program's modules. The host's lock guards it, since that one is safe across a
// fork.
#include <string.h>

#include "client/ext/drcovlib/table.h"
#include "client/host/core/lock.h"

static segment_table table;
static size_t last_found;
static int users;

static bool is_first_of(const struct segment_row *row, const module_data_t *module)
{
	return row->info.containing_index == row->info.index && row->info.start == module->start &&
	       !strcmp(row->info.path, module->full_path);
}

// False if the table has no such module.
static bool mark_loaded(const module_data_t *module, bool is_loaded)
{
	vector_each(first, &table) {
		if (!is_first_of(first, module) || first->is_loaded == is_loaded ||
		    first->entry != module->entry_point)
			continue;
		size_t index = first->info.index, last = index + module->num_segments - 1;
		if (last >= table.count || table.items[last].info.containing_index != index ||
		    table.items[last].info.start + table.items[last].info.size !=
			    module->segments[last - index].end)
			continue;
		for (size_t i = index; i <= last; i++)
			table.items[i].is_loaded = is_loaded;
		return true;
	}
	return false;
}

static void on_load(void *drcontext, const module_data_t *module, bool is_loaded)
{
	(void)drcontext, (void)is_loaded;
	host_lock();
	bool is_back = !module->num_segments || mark_loaded(module, true);
	host_unlock();
	if (is_back)
		return;
	// The client's function runs without the lock.
	void **customs = allocate(module->num_segments, sizeof(*customs));
	for (uint i = 0; i < module->num_segments && custom_column.load; i++)
		customs[i] = custom_column.load((module_data_t *)module, (int)i);
	host_lock();
	uint first = (uint)table.count;
	for (uint i = 0; i < module->num_segments; i++) {
		const module_segment_data_t *segment = &module->segments[i];
		drmodtrack_info_t info = {
			.containing_index = first,
			.start = segment->start,
			.size = (size_t)(segment->end - segment->start),
			.custom = customs[i],
			.offset = segment->offset,
			.preferred_base = (app_pc)((uint64)module->preferred_base +
						   (uint64)(segment->start - module->start)),
		};
		segment_table_add(&table, (struct segment_row){ info, module->entry_point, true },
				  module->full_path, strlen(module->full_path));
	}
	host_unlock();
	free(customs);
}

static void on_unload(void *drcontext, const module_data_t *module)
{
	(void)drcontext;
	host_lock();
	if (module->num_segments)
		mark_loaded(module, false);
	host_unlock();
}

drcovlib_status_t drmodtrack_init(void)
{
	if (!__atomic_fetch_add(&users, 1, __ATOMIC_ACQ_REL)) {
		dr_register_module_load_event(on_load);
		dr_register_module_unload_event(on_unload);
	}
	return DRCOVLIB_SUCCESS;
}

drcovlib_status_t drmodtrack_exit(void)
{
	if (!users)
		return DRCOVLIB_ERROR_INVALID_SETUP;
	if (__atomic_sub_fetch(&users, 1, __ATOMIC_ACQ_REL))
		return DRCOVLIB_SUCCESS;
	dr_unregister_module_load_event(on_load);
	dr_unregister_module_unload_event(on_unload);
	host_lock();
	segment_table old = table;
	table = (segment_table){ 0 };
	host_unlock();
	segment_table_free(&old);
	custom_column = (struct custom_column){ 0 };
	return DRCOVLIB_SUCCESS;
}

static bool holds(size_t index, app_pc pc)
{
	return index < table.count && table.items[index].is_loaded &&
	       (uint64)pc - (uint64)table.items[index].info.start < table.items[index].info.size;
}

static drcovlib_status_t look_up(app_pc pc, uint *index, app_pc *start, bool wants_module)
{
	host_lock();
	if (!holds(last_found, pc))
		for (last_found = 0; last_found < table.count && !holds(last_found, pc);)
			last_found++;
	bool is_found = last_found < table.count;
	if (is_found && index)
		*index = (uint)last_found;
	if (is_found && start)
		*start =
			table.items[wants_module ? table.items[last_found].info.containing_index : last_found]
				.info.start;
	host_unlock();
	return is_found ? DRCOVLIB_SUCCESS : DRCOVLIB_ERROR_NOT_FOUND;
}

drcovlib_status_t drmodtrack_lookup(void *drcontext, app_pc pc, uint *index, app_pc *module_start)
{
	(void)drcontext;
	return look_up(pc, index, module_start, true);
}

drcovlib_status_t drmodtrack_lookup_segment(void *drcontext, app_pc pc, uint *index, app_pc *segment_start)
{
	(void)drcontext;
	return look_up(pc, index, segment_start, false);
}

drcovlib_status_t drmodtrack_lookup_pc_from_index(void *drcontext, uint index, app_pc *module_start)
{
	(void)drcontext;
	host_lock();
	bool is_found = index < table.count;
	if (is_found && module_start)
		*module_start = table.items[table.items[index].info.containing_index].info.start;
	host_unlock();
	return is_found ? DRCOVLIB_SUCCESS : DRCOVLIB_ERROR_NOT_FOUND;
}

bool modules_print(FILE *out)
{
	// Rows are only added, and a client's function must not run under the lock.
	segment_table copy = { 0 };
	host_lock();
	vector_each(row, &table)
		vector_push(&copy, *row);
	host_unlock();
	bool is_whole = segment_table_print(&copy, out);
	vector_free(&copy);
	return is_whole;
}
