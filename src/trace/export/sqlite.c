// A row for each call, and tables of what the calls refer to. Ids count from 1.
#include "base/scoped.h"
#include "trace/export/database.h"
#include "trace/export/export.h"
#include "trace/report/caveats.h"
#include "trace/report/names.h"

static const char schema[] =
	"CREATE TABLE trace(start_unix_ns INTEGER, duration_ns INTEGER, calls INTEGER, lost INTEGER,\n"
	"  complete INTEGER);\n"
	"CREATE TABLE warnings(text TEXT);\n"
	"CREATE TABLE processes(id INTEGER PRIMARY KEY, pid INTEGER, program TEXT, command TEXT);\n"
	"CREATE TABLE threads(id INTEGER PRIMARY KEY, process INTEGER REFERENCES processes, tid INTEGER,\n"
	"  name TEXT);\n"
	"CREATE TABLE functions(id INTEGER PRIMARY KEY, name TEXT, module TEXT, address INTEGER,\n"
	"  calls INTEGER, total_ns INTEGER, self_ns INTEGER, longest_ns INTEGER);\n"
	"CREATE TABLE calls(id INTEGER PRIMARY KEY, thread INTEGER REFERENCES threads,\n"
	"  function INTEGER REFERENCES functions, parent INTEGER REFERENCES calls, depth INTEGER,\n"
	"  start_ns INTEGER, duration_ns INTEGER, self_ns INTEGER, began_earlier INTEGER, ending TEXT);\n"
	"CREATE TABLE records(thread INTEGER REFERENCES threads, call INTEGER REFERENCES calls,\n"
	"  time_ns INTEGER, type INTEGER, data BLOB);\n";

// A call gets its id when it begins, and its row when it ends. SQLite is fastest, and its file smallest, if
// rows come in the order of their ids, so they wait in a ring for the calls around them to end.
enum { RING_CALLS = 1 << 16, ROWS_AT_ONCE = 64 };

struct call {
	int64_t id, parent; // the id is 0 in a free place of the ring
	uint64_t start_ns, duration_ns, self_ns;
	uint32_t thread, function, depth;
	uint8_t beginning, ending; // enum step_kind
};

struct frame {
	int64_t id;
	uint64_t start_ns, inner_ns;
	uint32_t beginning;
};

struct tables {
	const struct trace *trace;
	struct database *database;
	struct inserter *calls, *records;
	VECTOR(struct frame) frames; // the first, with id 0, stands for no call
	struct call *ring;
	int64_t last_id;
	struct flat_profile *profile;
};

static void insert_reference(struct inserter *inserter, int64_t id)
{
	if (id)
		insert_number(inserter, id);
	else
		insert_text(inserter, NULL);
}

static void insert_call(struct tables *tables, const struct call *call)
{
	struct inserter *calls = tables->calls;
	insert_number(calls, call->id);
	insert_number(calls, call->thread + 1);
	insert_number(calls, call->function + 1);
	insert_reference(calls, call->parent);
	insert_number(calls, call->depth);
	insert_number(calls, (int64_t)(call->start_ns - tables->trace->start_ns));
	insert_number(calls, (int64_t)call->duration_ns);
	insert_number(calls, (int64_t)call->self_ns);
	insert_number(calls, call->beginning == STEP_REOPEN);
	insert_text(calls, step_remark(call->ending));
}

static void free_place_of(struct tables *tables, int64_t id)
{
	struct call *waiting = &tables->ring[id % RING_CALLS];
	if (waiting->id)
		insert_call(tables, waiting);
	waiting->id = 0;
}

static void end_call(struct tables *tables, uint32_t thread, const struct trace_step *exit)
{
	struct frame *frame = &tables->frames.items[--tables->frames.count];
	uint64_t duration_ns = exit->ns - frame->start_ns;
	frame[-1].inner_ns += duration_ns;
	struct call call = {
		.id = frame->id,
		.parent = frame[-1].id,
		.start_ns = frame->start_ns,
		.duration_ns = duration_ns,
		.self_ns = duration_ns - frame->inner_ns,
		.thread = thread,
		.function = exit->function,
		.depth = (uint32_t)tables->frames.count,
		.beginning = (uint8_t)frame->beginning,
		.ending = (uint8_t)exit->kind,
	};
	if (tables->last_id - call.id < RING_CALLS)
		tables->ring[call.id % RING_CALLS] = call;
	else
		insert_call(tables, &call);
}

static bool add_steps(void *user, const struct trace_batch *batch)
{
	struct tables *tables = user;
	flat_profile_add(tables->profile, batch);
	for (const struct trace_step *step = batch->steps; step < batch->steps + batch->count; step++) {
		if (step_is_enter(step)) {
			free_place_of(tables, ++tables->last_id);
			vector_push(&tables->frames,
				    { .id = tables->last_id, .start_ns = step->ns, .beginning = step->kind });
		} else {
			end_call(tables, batch->thread, step);
		}
	}
	return !database_has_failed(tables->database);
}

static bool add_record(void *user, const struct trace_record *record)
{
	struct tables *tables = user;
	insert_number(tables->records, record->thread + 1);
	insert_reference(tables->records, tables->frames.items[tables->frames.count - 1].id);
	insert_number(tables->records, (int64_t)(record->ns - tables->trace->start_ns));
	insert_number(tables->records, record->type);
	insert_bytes(tables->records, record->bytes, record->size);
	return !database_has_failed(tables->database);
}

static void add_warning(void *inserter, const char *phrase)
{
	scoped_memory char *text = name_escaped(phrase);
	insert_text(inserter, text);
}

static void add_facts(struct database *database, const struct trace *trace)
{
	struct inserter *facts = database_inserter(database, "trace", 5, 1);
	insert_number(facts, (int64_t)(trace->start_ns + (uint64_t)trace->wall_offset_ns));
	insert_number(facts, (int64_t)(trace->end_ns - trace->start_ns));
	insert_number(facts, (int64_t)trace->calls);
	insert_number(facts, (int64_t)trace->lost);
	insert_number(facts, trace->is_complete);
	each_caveat(trace, add_warning, database_inserter(database, "warnings", 1, 1));
	struct inserter *processes = database_inserter(database, "processes", 4, 1);
	for (uint32_t i = 0; i < trace->process_count; i++) {
		scoped_memory char *program = name_escaped(trace->processes[i].program);
		scoped_memory char *command = name_escaped(trace->processes[i].command);
		insert_number(processes, i + 1);
		insert_number(processes, trace->processes[i].pid);
		insert_text(processes, program);
		insert_text(processes, command);
	}
	struct inserter *threads = database_inserter(database, "threads", 4, 1);
	for (uint32_t i = 0; i < trace->thread_count; i++) {
		scoped_memory char *name = name_escaped(trace->threads[i].name);
		insert_number(threads, i + 1);
		insert_number(threads, trace->threads[i].process + 1);
		insert_number(threads, trace->threads[i].tid);
		insert_text(threads, name);
	}
}

static void add_functions(struct tables *tables)
{
	struct inserter *functions = database_inserter(tables->database, "functions", 8, 1);
	size_t count;
	scoped_memory struct profile_row *rows = flat_profile_take(tables->profile, &count);
	for (const struct profile_row *row = rows; row < rows + count; row++) {
		const struct trace_function *function = &tables->trace->functions[row->function];
		scoped_memory char *name = name_escaped(function->name);
		scoped_memory char *module = name_escaped(function->module);
		insert_number(functions, row->function + 1);
		insert_text(functions, name);
		insert_text(functions, module);
		insert_number(functions, (int64_t)function->address);
		insert_number(functions, (int64_t)row->calls);
		insert_number(functions, (int64_t)row->total_ns);
		insert_number(functions, (int64_t)row->self_ns);
		insert_number(functions, (int64_t)row->longest_ns);
	}
}

bool export_sqlite(struct export_job *job, struct error *err)
{
	if (!job->output->draft)
		return fail(err, "a database must be a regular file; name one with -o");
	struct tables tables = { .trace = job->part.trace,
				 .database = database_create(job->output->draft, err) };
	if (!tables.database)
		return false;
	database_run(tables.database, schema);
	add_facts(tables.database, tables.trace);
	tables.calls = database_inserter(tables.database, "calls", 10, ROWS_AT_ONCE);
	tables.records = database_inserter(tables.database, "records", 5, 1);
	tables.ring = allocate(RING_CALLS, sizeof(*tables.ring));
	tables.profile = flat_profile_create(tables.trace, PROFILE_FUNCTIONS, NULL);
	vector_push(&tables.frames, { 0 });
	bool ok = walk_trace(tables.trace, &job->part.filter,
			     &(struct walk_visitor){ add_steps, add_record, &tables }, err);
	for (int64_t id = tables.last_id + 1; id <= tables.last_id + RING_CALLS; id++)
		free_place_of(&tables, id);
	inserter_flush(tables.calls);
	add_functions(&tables);
	vector_free(&tables.frames);
	free(tables.ring);
	flat_profile_free(tables.profile);
	return database_finish(tables.database, err) && ok;
}
