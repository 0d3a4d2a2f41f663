// What lies where in the process.
#include <string.h>

#include "client/api/services.h"
#include "client/host/core/heap.h"
#include "client/host/core/lock.h"
#include "process/mappings.h"

static bool is_in_module(uint64_t address)
{
	host_lock();
	bool is_in = modules_holding(address);
	host_unlock();
	return is_in;
}

bool dr_query_memory_ex(const byte *pc, dr_mem_info_t *info)
{
	require(info, "the result is NULL");
	*info = (dr_mem_info_t){ .type = DR_MEMTYPE_ERROR };
	scoped_mappings mappings = { 0 };
	struct error ignored;
	if (!proc_mappings((pid_t)RAW(gettid), &mappings, &ignored))
		return false;
	uint64_t address = (uint64_t)pc, gap_start = 0, gap_end = 0;
	vector_each(it, &mappings) {
		if (it->start > address) {
			gap_end = it->start;
			break;
		}
		gap_start = it->end;
		if (address >= it->end)
			continue;
		*info = (dr_mem_info_t){
			.base_pc = (byte *)it->start,
			.size = it->end - it->start,
			.prot = it->is_readable * DR_MEMPROT_READ | it->is_writable * DR_MEMPROT_WRITE |
				it->is_executable * DR_MEMPROT_EXEC |
				(strcmp(it->path, "[vdso]") == 0) * DR_MEMPROT_VDSO,
			.type = is_in_module(address) ? DR_MEMTYPE_IMAGE : DR_MEMTYPE_DATA,
		};
		return true;
	}
	*info = (dr_mem_info_t){ (byte *)gap_start, gap_end - gap_start, DR_MEMPROT_NONE, DR_MEMTYPE_FREE };
	return true;
}

bool dr_query_memory(const byte *pc, byte **base_pc, size_t *size, uint *prot)
{
	dr_mem_info_t info;
	if (!dr_query_memory_ex(pc, &info) || info.type == DR_MEMTYPE_FREE)
		return false;
	if (base_pc)
		*base_pc = info.base_pc;
	if (size)
		*size = info.size;
	if (prot)
		*prot = info.prot;
	return true;
}

bool dr_memory_is_in_client(const byte *pc)
{
	return client_holding((uint64_t)pc);
}

bool dr_memory_is_dr_internal(const byte *pc)
{
	host_lock();
	const struct loaded_module *module = modules_holding((uint64_t)pc);
	bool is_library = module && module->is_private && module == modules_holding((uint64_t)&host);
	host_unlock();
	return is_library || heap_owns(pc);
}
