// pprof's Profile message, gzipped. Its fields may come in any order, so samples are written as they are
// found.
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <zlib.h>

#include "base/scoped.h"
#include "trace/export/modules.h"
#include "trace/export/stacks.h"
#include "trace/export/wire.h"
#include "trace/report/caveats.h"
#include "trace/report/names.h"

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_DURATION = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_TYPE = 14,
};
enum { VALUE_TYPE = 1, VALUE_UNIT = 2 };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES = 2 };
enum { MAPPING_ID = 1, MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_HAS_FUNCTIONS = 7 };
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_ADDRESS = 3, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2 };

enum { DEEPER_ID = 1, UNRECORDED_PROGRAM_ID = 1, FLUSH_BYTES = 1 << 16 };

struct pprof {
	byte_list wire;
	uint64_t string_count;
	gzFile gzip;
	int failure; // errno
};

// Of a function, of its location, and of the mapping that it is the first in.
static uint64_t id_of(uint32_t function)
{
	return function == FUNCTION_DEEPER ? DEEPER_ID : (uint64_t)function + DEEPER_ID + 1;
}

static bool flush_over(struct pprof *pprof, size_t bytes)
{
	if (pprof->wire.count > bytes) {
		if (!pprof->failure && !gzfwrite(pprof->wire.items, pprof->wire.count, 1, pprof->gzip))
			pprof->failure = errno;
		pprof->wire.count = 0;
	}
	return !pprof->failure;
}

// Not while a message is begun.
static uint64_t add_string(struct pprof *pprof, const char *text)
{
	wire_text(&pprof->wire, PROFILE_STRING, text);
	return pprof->string_count++;
}

static uint64_t add_name(struct pprof *pprof, const char *name)
{
	wire_name(&pprof->wire, PROFILE_STRING, name);
	return pprof->string_count++;
}

static void add_type(struct pprof *pprof, unsigned field, const char *name, const char *unit, bool is_default)
{
	uint64_t name_index = add_string(pprof, name), unit_index = add_string(pprof, unit);
	size_t type = wire_begin(&pprof->wire, field);
	wire_number(&pprof->wire, VALUE_TYPE, name_index);
	wire_number(&pprof->wire, VALUE_UNIT, unit_index);
	wire_end(&pprof->wire, type);
	if (is_default)
		wire_number(&pprof->wire, PROFILE_DEFAULT_TYPE, name_index);
}

static void add_comment(void *user, const char *phrase)
{
	struct pprof *pprof = user;
	wire_number(&pprof->wire, PROFILE_COMMENT, add_name(pprof, phrase));
}

static void add_mapping(struct pprof *pprof, uint64_t id, const char *path, uint64_t limit)
{
	uint64_t file = add_name(pprof, path);
	size_t mapping = wire_begin(&pprof->wire, PROFILE_MAPPING);
	wire_number(&pprof->wire, MAPPING_ID, id);
	wire_number(&pprof->wire, MAPPING_LIMIT, limit);
	wire_number(&pprof->wire, MAPPING_FILE, file);
	wire_number(&pprof->wire, MAPPING_HAS_FUNCTIONS, true);
	wire_end(&pprof->wire, mapping);
	flush_over(pprof, FLUSH_BYTES);
}

// The first must be the program's, by which readers name the profile.
static void add_mappings(struct pprof *pprof, const struct trace *trace, const uint32_t *firsts)
{
	scoped_memory uint64_t *limits = allocate(trace->function_count + 1, sizeof(*limits));
	for (uint32_t i = 0; i < trace->function_count; i++)
		limits[firsts[i]] = MAX(limits[firsts[i]], trace->functions[i].address + 1);
	const char *program = trace->process_count ? trace->processes->program : "";
	uint32_t own = 0;
	while (own < trace->function_count && strcmp(trace->functions[own].module, program) != 0)
		own++;
	if (*program || own < trace->function_count)
		add_mapping(pprof, own < trace->function_count ? id_of(own) : UNRECORDED_PROGRAM_ID, program,
			    limits[own]);
	for (uint32_t i = 0; i < trace->function_count; i++)
		if (firsts[i] == i && i != own)
			add_mapping(pprof, id_of(i), trace->functions[i].module, limits[i]);
}

// With no system name, pprof leaves the name as it is, and does not merge functions by shortening theirs.
static void add_function(struct pprof *pprof, uint64_t id, const char *label, uint64_t mapping,
			 uint64_t address)
{
	byte_list *wire = &pprof->wire;
	uint64_t name = add_string(pprof, label);
	size_t function = wire_begin(wire, PROFILE_FUNCTION);
	wire_number(wire, FUNCTION_ID, id);
	wire_number(wire, FUNCTION_NAME, name);
	wire_end(wire, function);
	size_t location = wire_begin(wire, PROFILE_LOCATION);
	wire_number(wire, LOCATION_ID, id);
	wire_number(wire, LOCATION_MAPPING, mapping);
	wire_number(wire, LOCATION_ADDRESS, address);
	size_t line = wire_begin(wire, LOCATION_LINE);
	wire_number(wire, LINE_FUNCTION, id);
	wire_end(wire, line);
	wire_end(wire, location);
	flush_over(pprof, FLUSH_BYTES);
}

static void add_tables(struct pprof *pprof, const struct trace *trace)
{
	add_string(pprof, "");
	add_type(pprof, PROFILE_SAMPLE_TYPE, "calls", "count", trace->entries_only);
	add_type(pprof, PROFILE_SAMPLE_TYPE, "time", "nanoseconds", !trace->entries_only);
	if (trace->sample_period_ns) {
		add_type(pprof, PROFILE_PERIOD_TYPE, "cpu", "nanoseconds", false);
		wire_number(&pprof->wire, PROFILE_PERIOD, trace->sample_period_ns);
	}
	wire_number(&pprof->wire, PROFILE_TIME, trace->start_ns + (uint64_t)trace->wall_offset_ns);
	wire_number(&pprof->wire, PROFILE_DURATION, trace->end_ns - trace->start_ns);
	each_caveat(trace, add_comment, pprof);
	scoped_memory uint32_t *firsts = first_in_each_module(trace);
	add_mappings(pprof, trace, firsts);
	char **labels = labels_create(trace, "");
	for (uint32_t i = 0; i < trace->function_count; i++)
		add_function(pprof, id_of(i), labels[i], id_of(firsts[i]), trace->functions[i].address);
	labels_free(labels);
}

static bool add_sample(void *user, const struct stack_sum *stack)
{
	struct pprof *pprof = user;
	byte_list *wire = &pprof->wire;
	size_t sample = wire_begin(wire, PROFILE_SAMPLE);
	size_t locations = wire_begin(wire, SAMPLE_LOCATIONS);
	for (size_t i = 0; i < stack->depth; i++)
		bytes_append_varint(wire, id_of(stack->functions[i]));
	wire_end(wire, locations);
	wire_number(wire, SAMPLE_VALUES, stack->calls);
	wire_number(wire, SAMPLE_VALUES, stack->self_ns);
	wire_end(wire, sample);
	return flush_over(pprof, FLUSH_BYTES);
}

bool export_pprof(struct export_job *job, struct error *err)
{
	scoped_fd fd = fcntl(fileno(job->output->file), F_DUPFD_CLOEXEC, 0);
	struct pprof pprof = { .gzip = fd < 0 ? NULL : gzdopen(fd, "w1") };
	if (!pprof.gzip)
		return fail_os(err, "cannot write the output");
	fd_take(&fd);
	add_tables(&pprof, job->part.trace);
	bool ok = each_stack(job, add_sample, &pprof, err);
	add_function(&pprof, DEEPER_ID, label_of(NULL, FUNCTION_DEEPER), 0, 0);
	flush_over(&pprof, 0);
	vector_free(&pprof.wire);
	if (gzclose(pprof.gzip) != Z_OK && !pprof.failure)
		pprof.failure = errno;
	errno = pprof.failure;
	return ok && (!pprof.failure || fail_os(err, "cannot write the output"));
}
