// `drrun -t memtrace`: runs the program and the tracer under a trace service of their own, or prints a trace.
// drrun passes its ROOT and `-ops OPTIONS` first.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/scoped.h"
#include "base/vector.h"
#include "client/tools/memtrace/records.h"
#include "trace/file/reader.h"
#include "trace/report/names.h"

enum { ROOT = 1, OPTIONS = 3, FIRST_OWN = 4, STATUS_FAILED = 125 };

static void print_access(uint64_t tid, struct access access)
{
	printf("%" PRIu64 " %#" PRIx64 " %c %" PRIu64 " 0x%" PRIx64 "\n", tid, access_pc(access),
	       access.kind >> 63 ? 'w' : 'r', access.kind >> ACCESS_PC_BITS & ((1UL << ACCESS_SIZE_BITS) - 1),
	       access.address);
}

static bool print_record(void *is_damaged, const struct trace_record *record)
{
	if (record->type == RECORD_MODULE) {
		scoped_memory char *text = bytes_escaped(record->bytes, record->size, "");
		printf("# module %s\n", text);
	}
	if (record->type == RECORD_ACCESSES && !accesses_unpack(record->bytes, record->size, print_access))
		*(bool *)is_damaged = true;
	return !*(bool *)is_damaged && !ferror(stdout);
}

static bool print_trace(const char *path, struct error *err)
{
	const struct trace *trace = trace_open(path, err);
	if (!trace)
		return false;
	bool is_damaged = false,
	     is_read = trace_each_record(trace, &(struct trace_selection){ .in_file_order = true },
					 print_record, &is_damaged, err);
	if (is_read && (!trace->is_complete || trace->loss_count))
		fprintf(stderr, "memtrace: some accesses are missing; see `stylet info`\n");
	trace_close(trace);
	if (is_damaged)
		return fail(err, "%s has a record that is not the memory tracer's", path);
	return is_read && (fflush(stdout) == 0 || fail_os(err, "cannot print"));
}

static bool launch(char **argv, char *folder, char **program, struct error *err)
{
	scoped_memory char *stylet = text_format("%s/../bin/stylet", argv[ROOT]);
	scoped_memory char *drrun = text_format("%s/bin64/drrun", argv[ROOT]);
	scoped_memory char *client = text_format("%s/tools/lib64/release/libmemtrace.so", argv[ROOT]);
	char *const first[] = { stylet, "service", "start",       "--directory", folder, "--",
				drrun,  "-ops",    argv[OPTIONS], "-c",          client, "--" };
	VECTOR(char *) words = { 0 };
	for (size_t i = 0; i < COUNT(first); i++)
		vector_push(&words, first[i]);
	do
		vector_push(&words, *program);
	while (*program++);
	execv(stylet, words.items);
	fail_os(err, "cannot run %s", stylet);
	vector_free(&words);
	return false;
}

static bool run(int argc, char **argv, struct error *err)
{
	char **own = argv + FIRST_OWN, *folder = ".";
	int left = argc - FIRST_OWN;
	if (left >= 2 && strcmp(own[0], "-print") == 0 &&
	    (left == 2 || (left == 3 && strcmp(own[2], "--") == 0)))
		return print_trace(own[1], err);
	if (left >= 2 && strcmp(own[0], "-outdir") == 0) {
		folder = own[1];
		own += 2;
		left -= 2;
	}
	if (left >= 2 && strcmp(own[0], "--") == 0)
		return launch(argv, folder, own + 1, err);
	return fail(err,
		    "use `drrun -t memtrace [-outdir FOLDER] -- PROGRAM` or `drrun -t memtrace -print FILE`");
}

int main(int argc, char **argv)
{
	struct error err;
	if (run(argc, argv, &err))
		return 0;
	fprintf(stderr, "memtrace: %s\n", err.message);
	return STATUS_FAILED;
}
