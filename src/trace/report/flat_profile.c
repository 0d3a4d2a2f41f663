#include "base/vector.h"
#include "trace/report/profile.h"

// Calls are summed under a key: a function's index, or one of the two that follow the last function.
struct tally {
	uint64_t calls, untimed, total_ns, self_ns, longest_ns;
	uint32_t open; // calls on the stack
	bool is_met;
};

struct frame {
	uint64_t start_ns;
	uint32_t key;
};

struct flat_profile {
	enum profile_view view;
	const bool *chosen;
	uint32_t no_caller_key, ignored_key;
	struct tally *tallies;
	VECTOR(uint32_t) met;
	VECTOR(struct frame) frames; // by depth; the first stands for the time outside all calls
	uint64_t last_ns;
	// For callers and callees.
	VECTOR(uint32_t) functions; // of the open calls
	VECTOR(struct trace_step) keyed;
};

struct flat_profile *flat_profile_create(const struct trace *trace, enum profile_view view,
					 const bool *chosen)
{
	struct flat_profile *profile = allocate(1, sizeof(*profile));
	profile->view = view;
	profile->chosen = chosen;
	profile->no_caller_key = (uint32_t)trace->function_count;
	profile->ignored_key = profile->no_caller_key + 1;
	profile->tallies = allocate(trace->function_count + 2, sizeof(struct tally));
	profile->tallies[profile->ignored_key].is_met = true;
	vector_push(&profile->frames, { .key = profile->ignored_key });
	return profile;
}

static uint32_t key_of_call(const struct flat_profile *profile, uint32_t function)
{
	size_t depth = profile->functions.count;
	uint32_t caller = depth ? profile->functions.items[depth - 1] : profile->no_caller_key;
	if (profile->view == PROFILE_CALLERS)
		return profile->chosen[function] ? caller : profile->ignored_key;
	return depth && profile->chosen[caller] ? function : profile->ignored_key;
}

// The same steps, with keys in place of functions.
static const struct trace_step *keyed_steps(struct flat_profile *profile, const struct trace_batch *batch)
{
	vector_reserve(&profile->keyed, batch->count);
	vector_reserve(&profile->functions, batch->count);
	for (size_t i = 0; i < batch->count; i++) {
		const struct trace_step *step = &batch->steps[i];
		profile->functions.count -= !step_is_enter(step);
		profile->keyed.items[i] =
			(struct trace_step){ step->ns, key_of_call(profile, step->function), step->kind };
		if (step_is_enter(step))
			profile->functions.items[profile->functions.count++] = step->function;
	}
	return profile->keyed.items;
}

void flat_profile_add(struct flat_profile *profile, const struct trace_batch *batch)
{
	const struct trace_step *step =
		profile->view == PROFILE_FUNCTIONS ? batch->steps : keyed_steps(profile, batch);
	vector_reserve(&profile->frames, batch->depth + batch->count + 1);
	struct frame *top = profile->frames.items + batch->depth;
	struct tally *tallies = profile->tallies;
	uint64_t last_ns = profile->last_ns;
	for (const struct trace_step *end = step + batch->count; step < end; step++) {
		uint64_t ns = step->ns;
		uint32_t key = step->function, kind = step->kind;
		struct tally *tally = &tallies[key];
		if (step_is_enter(step)) {
			if (!tally->is_met) {
				tally->is_met = true;
				vector_push(&profile->met, key);
			}
			tallies[top->key].self_ns += ns - last_ns;
			tally->open++;
			tally->calls += kind == STEP_CALL;
			*++top = (struct frame){ ns, key };
		} else {
			uint64_t duration_ns = ns - top->start_ns;
			top--;
			tally->self_ns += ns - last_ns;
			if (--tally->open == 0)
				tally->total_ns += duration_ns;
			if (kind == STEP_UNTIMED)
				tally->untimed++;
			if (duration_ns > tally->longest_ns)
				tally->longest_ns = duration_ns;
		}
		last_ns = ns;
	}
	profile->last_ns = last_ns;
}

struct profile_row *flat_profile_take(struct flat_profile *profile, size_t *count_ret)
{
	struct profile_row *rows = allocate(profile->met.count + 1, sizeof(*rows)), *row = rows;
	vector_each(key, &profile->met) {
		struct tally *tally = &profile->tallies[*key];
		*row++ = (struct profile_row){
			.function = *key == profile->no_caller_key ? FUNCTION_NONE : *key,
			.calls = tally->calls,
			.untimed = tally->untimed,
			.total_ns = tally->total_ns,
			.self_ns = tally->self_ns,
			.longest_ns = tally->longest_ns,
		};
		*tally = (struct tally){ 0 };
	}
	*count_ret = profile->met.count;
	profile->met.count = 0;
	return rows;
}

void flat_profile_free(struct flat_profile *profile)
{
	if (!profile)
		return;
	free(profile->tallies);
	vector_free(&profile->met);
	vector_free(&profile->frames);
	vector_free(&profile->functions);
	vector_free(&profile->keyed);
	free(profile);
}
