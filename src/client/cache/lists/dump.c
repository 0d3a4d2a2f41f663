// -tracedump_text, -tracedump_binary and -tracedump_origins. A trace is written as it is made.
#include <sys/syscall.h>

#include "client/boot/raw.h"
#include "client/cache/lists/lists.h"
#include "client/host/core/log.h"
#include "dr_api.h"

enum { DUMP_VERSION = 1191 }; // what a reader's _USES_DR_VERSION_ is

// A fork's child begins its own.
static struct dump {
	const struct cache_thread *owner;
	pid_t tid, pid;
	file_t file;
} * dump_for(const struct store *store)
{
	static VECTOR(struct dump) dumps;
	pid_t pid = (pid_t)RAW(getpid), tid = store->owner ? thread_self()->tid : pid;
	vector_each(each, &dumps)
		if (each->owner == store->owner && each->tid == tid && each->pid == pid)
			return each;
	file_t file = store->owner ? log_create("traces", thread_self()->ordinal, tid)
				   : log_create("traces-shared", 0, tid);
	if (cache_options.tracedump_binary && file != INVALID_FILE) {
		tracedump_file_header_t header = { .version = DUMP_VERSION, .x64 = true };
		RAW(ftruncate, file, 0);
		RAW(lseek, file, 0, SEEK_SET);
		dr_write_file(file, &header, sizeof(header));
	}
	return vector_push(&dumps, (struct dump){ store->owner, tid, pid, file });
}

static void write_code(file_t file, const uint8_t *start, const uint8_t *end)
{
	for (byte *pc = (byte *)start; pc && pc < end;)
		pc = disassemble_with_info(thread_self(), pc, file, true, true);
}

static void write_text(file_t file, const struct draft *draft, const struct writer *w, int number)
{
	dr_fprintf(file, "TRACE # %d\nTag = %p\n", number, (void *)w->fragment->tag);
	for (size_t i = 0; i < draft->extent_count && cache_options.tracedump_origins; i++) {
		const struct extent *block = &draft->extents[i];
		dr_fprintf(file, "Basic block %zu: tag %p\n", i, (void *)block->start);
		if (cache_options.tracedump_text)
			write_code(file, (uint8_t *)block->start, (uint8_t *)block->end);
	}
	if (cache_options.tracedump_text) {
		dr_fprintf(file, "Size = %u\nBody:\n", w->fragment->size);
		write_code(file, w->fragment->code, w->at);
	}
	dr_fprintf(file, "END TRACE %d\n\n", number);
}

static void write_binary(file_t file, const struct draft *draft, const struct writer *w, int number)
{
	const struct fragment *trace = w->fragment;
	tracedump_trace_header_t header = {
		.frag_id = number,
		.tag = (app_pc)trace->tag,
		.cache_start_pc = trace->code,
		.entry_offs = (int)(w->body - trace->code),
		.num_exits = (int)w->exit_count,
		.code_size = (int)trace->size,
		.num_bbs = cache_options.tracedump_origins ? (uint)draft->extent_count : 0,
		.x64 = true,
	};
	dr_write_file(file, &header, sizeof(header));
	for (size_t i = 0; i < header.num_bbs; i++) {
		int size = (int)(draft->extents[i].end - draft->extents[i].start);
		dr_write_file(file, &draft->extents[i].start, sizeof(app_pc));
		dr_write_file(file, &size, sizeof(size));
		dr_write_file(file, (void *)draft->extents[i].start, (size_t)size);
	}
	for (const struct pending *exit = w->exits; exit < w->exits + w->exit_count; exit++) {
		bool is_conditional = !exit->is_jmp && exit->code[-5] != 0xe8;
		tracedump_stub_data_t stub = { .cti_offs =
						       (int)(exit->code - 5 - is_conditional - trace->code),
					       .target = (app_pc)exit->place.pc };
		dr_write_file(file, &stub, STUB_DATA_FIXED_SIZE);
	}
	dr_write_file(file, trace->code, trace->size);
}

void dump_trace(const struct draft *draft, const struct writer *w)
{
	if (!cache_options.tracedump_text && !cache_options.tracedump_binary &&
	    !cache_options.tracedump_origins)
		return;
	file_t file = dump_for(w->store)->file;
	if (file != INVALID_FILE)
		(cache_options.tracedump_binary ? write_binary : write_text)(
			file, draft, w, (int)cache_statistics.traces + 1);
}
