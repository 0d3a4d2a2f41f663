// Callgrind's format. Its readers take a function's inclusive cost to be the sum of the calls to it, so only
// the outermost of recursive calls has a cost, and calls that nothing made get a caller of their own.
#include "base/scoped.h"
#include "trace/export/export.h"
#include "trace/export/modules.h"
#include "trace/report/caveats.h"
#include "trace/report/names.h"

// Readers add up arcs that come twice, so a full table is written out and emptied.
enum { ARC_SLOT_BITS = 18, ARC_SLOTS = 1 << ARC_SLOT_BITS, MOST_ARCS = ARC_SLOTS / 2 };

// In this file a function goes by its index plus 1, and 0 is "no caller".
struct arc {
	uint32_t caller, callee; // the callee is 0 in a free slot
	uint64_t calls, ns, inner_calls;
};

struct frame {
	uint64_t start_ns, calls_before;
	uint32_t function;
	bool is_call;
};

struct callgrind {
	const struct trace *trace;
	char **labels;
	uint32_t *module_firsts;
	bool *is_function_named, *is_module_named;
	uint32_t *open_calls; // by function
	VECTOR(struct frame) frames;
	uint64_t calls;
	struct arc *arcs;
	size_t arc_count;
	struct flat_profile *profile;
	struct printer out;
};

static void put_number(struct printer *out, const char *before, uint64_t number, const char *after)
{
	put_text(out, before);
	put_decimal(out, number, 0, 0);
	put_text(out, after);
}

static void put_costs(struct printer *out, const char *before, uint64_t ns, uint64_t calls)
{
	put_number(out, before, ns, "");
	put_number(out, " ", calls, "\n");
}

// A name always follows its number, so one that itself begins with "(7)" is read as it is.
static void put_position(struct callgrind *callgrind, bool is_callee, uint32_t function)
{
	struct printer *out = &callgrind->out;
	uint32_t module = function ? callgrind->module_firsts[function - 1] + 1 : 0;
	put_number(out, is_callee ? "cob=(" : "ob=(", module + 1, ")");
	if (!callgrind->is_module_named[module]) {
		const char *path = module ? callgrind->trace->functions[module - 1].module : "";
		scoped_memory char *name = name_shortened(*path ? path : "???", "");
		put_format(out, " %s", name);
	}
	put_number(out, is_callee ? "\ncfn=(" : "\nfn=(", function + 1, ")");
	if (!callgrind->is_function_named[function])
		put_format(out, " %s", label_of(callgrind->labels, function ? function - 1 : FUNCTION_NONE));
	put_text(out, "\n");
	callgrind->is_module_named[module] = callgrind->is_function_named[function] = true;
}

static int compare_arcs(const void *first, const void *second)
{
	const struct arc *a = first, *b = second;
	return a->caller != b->caller ? (a->caller > b->caller) - (a->caller < b->caller)
				      : (a->callee > b->callee) - (a->callee < b->callee);
}

static void put_arcs(struct callgrind *callgrind)
{
	struct arc *arcs = callgrind->arcs;
	size_t count = 0;
	for (size_t i = 0; i < ARC_SLOTS; i++)
		if (arcs[i].calls || arcs[i].ns || arcs[i].inner_calls)
			arcs[count++] = arcs[i];
	qsort(arcs, count, sizeof(*arcs), compare_arcs);
	for (const struct arc *arc = arcs; arc < arcs + count; arc++) {
		if (arc == arcs || arc->caller != arc[-1].caller)
			put_position(callgrind, false, arc->caller);
		put_position(callgrind, true, arc->callee);
		// A call that began before the part exported is not counted, but an arc with no calls would
		// be read as its caller's own cost.
		put_number(&callgrind->out, "calls=", arc->calls ? arc->calls : 1, " 0\n");
		put_costs(&callgrind->out, "0 ", arc->ns, arc->inner_calls);
	}
	memset(arcs, 0, ARC_SLOTS * sizeof(*arcs));
	callgrind->arc_count = 0;
}

static struct arc *arc_between(struct callgrind *callgrind, uint32_t caller, uint32_t callee)
{
	if (callgrind->arc_count == MOST_ARCS)
		put_arcs(callgrind);
	uint64_t hash = ((uint64_t)caller << 32 | callee) * 0x9e3779b97f4a7c15;
	for (uint64_t at = hash >> (64 - ARC_SLOT_BITS);; at = (at + 1) % ARC_SLOTS) {
		struct arc *arc = &callgrind->arcs[at];
		if (!arc->callee) {
			*arc = (struct arc){ .caller = caller, .callee = callee };
			callgrind->arc_count++;
		}
		if (arc->caller == caller && arc->callee == callee)
			return arc;
	}
}

static bool add_steps(void *user, const struct trace_batch *batch)
{
	struct callgrind *callgrind = user;
	flat_profile_add(callgrind->profile, batch);
	for (const struct trace_step *step = batch->steps; step < batch->steps + batch->count; step++) {
		uint32_t function = step->function + 1;
		if (step_is_enter(step)) {
			vector_push(&callgrind->frames,
				    { step->ns, callgrind->calls, function, step->kind == STEP_CALL });
			callgrind->calls += step->kind == STEP_CALL;
			callgrind->open_calls[function]++;
			continue;
		}
		const struct frame *frame = &callgrind->frames.items[--callgrind->frames.count];
		struct arc *arc = arc_between(callgrind, frame[-1].function, function);
		arc->calls += frame->is_call;
		if (--callgrind->open_calls[function] == 0) {
			arc->ns += step->ns - frame->start_ns;
			arc->inner_calls += callgrind->calls - frame->calls_before;
		}
	}
	return !callgrind->out.failure;
}

static void put_caveat(void *out, const char *phrase)
{
	scoped_memory char *shown = name_shortened(phrase, "");
	put_format(out, "desc: Warning: %s\n", shown);
}

static void put_header(struct printer *out, const struct trace *trace)
{
	put_text(out, "# callgrind format\nversion: 1\ncreator: stylet\n");
	if (trace->process_count) {
		const struct trace_process *first = trace->processes;
		scoped_memory char *command =
			name_shortened(*first->command ? first->command : first->program, "");
		put_format(out, "pid: %d\ncmd: %s\n", first->pid, command);
	}
	each_caveat(trace, put_caveat, out);
	// Readers open the files that are named as sources, so none is.
	put_text(out, "positions: line\nevents: Nanoseconds Calls\n\nfl=(1) ???\n");
}

static void put_own_costs(struct callgrind *callgrind)
{
	size_t count;
	uint64_t whole_ns = 0;
	scoped_memory struct profile_row *rows = flat_profile_take(callgrind->profile, &count);
	for (const struct profile_row *row = rows; row < rows + count; row++) {
		put_position(callgrind, false, row->function + 1);
		put_costs(&callgrind->out, "0 ", row->self_ns, row->calls);
		whole_ns += row->self_ns;
	}
	put_costs(&callgrind->out, "\ntotals: ", whole_ns, callgrind->calls);
}

bool export_callgrind(struct export_job *job, struct error *err)
{
	const struct trace *trace = job->part.trace;
	size_t numbers = trace->function_count + 1;
	struct callgrind callgrind = {
		.trace = trace,
		.labels = labels_create(trace, ""),
		.module_firsts = first_in_each_module(trace),
		.is_function_named = allocate(numbers, sizeof(bool)),
		.is_module_named = allocate(numbers, sizeof(bool)),
		.open_calls = allocate(numbers, sizeof(uint32_t)),
		.arcs = allocate(ARC_SLOTS, sizeof(struct arc)),
		.profile = flat_profile_create(trace, PROFILE_FUNCTIONS, NULL),
		.out.file = job->output->file,
	};
	vector_push(&callgrind.frames, { 0 });
	put_header(&callgrind.out, trace);
	bool ok = walk_trace(trace, &job->part.filter,
			     &(struct walk_visitor){ .steps = add_steps, .user = &callgrind }, err);
	put_arcs(&callgrind);
	put_own_costs(&callgrind);
	labels_free(callgrind.labels);
	free(callgrind.module_firsts);
	free(callgrind.is_function_named);
	free(callgrind.is_module_named);
	free(callgrind.open_calls);
	free(callgrind.arcs);
	vector_free(&callgrind.frames);
	flat_profile_free(callgrind.profile);
	return ok && printer_finish(&callgrind.out, err);
}
