// drx's small services.
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "client/api/callbacks.h"
#include "client/api/services.h"
#include "client/instrument/liveness.h"
#include "drreg.h"
#include "drx.h"

bool drx_init(void)
{
	return drreg_init(&(drreg_options_t){ .struct_size = sizeof(drreg_options_t) }) == DRREG_SUCCESS;
}

void drx_exit(void)
{
	drreg_exit();
}

ptr_uint_t drx_reserve_note_range(size_t size)
{
	return drmgr_reserve_note_range(size);
}

bool drx_aflags_are_dead(instr_t *where)
{
	return flags_are_dead(where, SEEN_BY_CODE);
}

size_t drx_instrlist_size(instrlist_t *ilist)
{
	size_t count = 0;
	for (instr_t *instr = instrlist_first(ilist); instr; instr = instr_get_next(instr))
		count++;
	return count;
}

size_t drx_instrlist_app_size(instrlist_t *ilist)
{
	size_t count = 0;
	for (instr_t *instr = instrlist_first_app(ilist); instr; instr = instr_get_next_app(instr))
		count++;
	return count;
}

bool drx_tail_pad_block(void *drcontext, instrlist_t *ilist)
{
	instr_t *last = instrlist_last_app(ilist);
	if (!last || instr_is_cti(last) || instr_is_syscall(last))
		return false;
	instrlist_meta_postinsert(ilist, last, INSTR_CREATE_label(drcontext));
	return true;
}

bool drx_insert_counter_update(void *drcontext, instrlist_t *ilist, instr_t *where, dr_spill_slot_t slot,
			       void *addr, int value, uint flags)
{
	(void)slot;
	require(addr, "the counter is NULL");
	require(!(flags & ~(DRX_COUNTER_64BIT | DRX_COUNTER_LOCK)), "unknown flags");
	struct count count = { addr, value, flags & DRX_COUNTER_64BIT ? OPSZ_8 : OPSZ_4,
			       flags & DRX_COUNTER_LOCK };
	size_t line = proc_get_cache_line_size();
	if (count.is_locked && (uintptr_t)addr % line + opnd_size_in_bytes(count.size) > line)
		return false;
	counters_insert(PLACE(drcontext, ilist, where), count);
	return true;
}

// Files

enum { MOST_NUMBERS = 10000 };

// Gives a descriptor, or 0, for a new name; -1 for any other.
typedef int claim(const char *path, uint flags);

static int claim_file(const char *path, uint flags)
{
	if (!(flags & DRX_FILE_SKIP_OPEN))
		return dr_open_file(path, DR_FILE_WRITE_REQUIRE_NEW | flags);
	return dr_file_exists(path) ? -1 : 0;
}

static int claim_folder(const char *path, uint flags)
{
	(void)flags;
	return dr_create_dir(path) ? 0 : -1;
}

static int claim_first_free(const char *dir, const char *prefix, const char *suffix, claim *try, uint flags,
			    char *result, size_t room)
{
	char path[MAXIMUM_PATH];
	for (int number = 0; number < MOST_NUMBERS; number++) {
		if (snprintf(path, sizeof(path), "%s/%s.%04d.%s", dir, prefix, number, suffix) >=
		    MAXIMUM_PATH)
			break;
		int claimed = try(path, flags);
		if (claimed >= 0 && result)
			snprintf(result, room, "%s", path);
		if (claimed >= 0 || !dr_file_exists(path))
			return claimed;
	}
	return -1;
}

file_t drx_open_unique_file(const char *dir, const char *prefix, const char *suffix, uint extra_flags,
			    char *result, size_t result_len)
{
	require(dir && prefix && suffix, "a part of the name is NULL");
	file_t file = claim_first_free(dir, prefix, suffix, claim_file, extra_flags, result, result_len);
	return extra_flags & DRX_FILE_SKIP_OPEN ? INVALID_FILE : file;
}

static const char *with_program(char stem[MAXIMUM_PATH], const char *prefix, ptr_int_t id)
{
	snprintf(stem, MAXIMUM_PATH, "%s.%s.%05ld", prefix, dr_get_application_name() ?: "unknown", id);
	return stem;
}

file_t drx_open_unique_appid_file(const char *dir, ptr_int_t id, const char *prefix, const char *suffix,
				  uint extra_flags, char *result, size_t result_len)
{
	require(dir && prefix && suffix, "a part of the name is NULL");
	char stem[MAXIMUM_PATH];
	return drx_open_unique_file(dir, with_program(stem, prefix, id), suffix, extra_flags, result,
				    result_len);
}

bool drx_open_unique_appid_dir(const char *dir, ptr_int_t id, const char *prefix, const char *suffix,
			       char *result, size_t result_len)
{
	require(dir && prefix && suffix, "a part of the name is NULL");
	char stem[MAXIMUM_PATH];
	return claim_first_free(dir, with_program(stem, prefix, id), suffix, claim_folder, 0, result,
				result_len) == 0;
}

// Soft kills

static struct event kill_event;

static bool is_kill(void *drcontext, int number)
{
	(void)drcontext;
	return number == SYS_kill;
}

static bool before_system_call(void *drcontext, int number)
{
	if (number != SYS_kill || (int)dr_syscall_get_param(drcontext, 1) != SIGKILL)
		return true;
	bool is_taken = false;
	event_each(each, &kill_event)
		is_taken |= callback_call(each, bool, (process_id_t, int),
					  (process_id_t)dr_syscall_get_param(drcontext, 0), SIGKILL << 8);
	if (is_taken)
		dr_syscall_set_result(drcontext, 0);
	return !is_taken;
}

bool drx_register_soft_kills(bool (*event_cb)(process_id_t pid, int exit_code))
{
	bool is_first = !event_list(&kill_event);
	return event_add_ranked(&kill_event, CALLBACK(event_cb), NULL) &&
	       (!is_first || (drmgr_register_filter_syscall_event(is_kill) &&
			      drmgr_register_pre_syscall_event(before_system_call)));
}
