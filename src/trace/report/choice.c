#include "trace/report/choice.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "trace/report/names.h"

void choice_free(struct choice *choice)
{
	vector_free(&choice->threads);
	vector_free(&choice->functions);
}

bool choice_is_everything(const struct choice *choice)
{
	return !choice->threads.count && !choice->functions.count && !choice->pid && !choice->most_depth &&
	       !choice->from_ns && !choice->to_ns;
}

// Names such as "operator[]" are bad patterns for themselves.
static bool matches(const char *pattern, const char *name)
{
	return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

bool choose_functions(const struct trace *trace, const char *pattern, bool *chosen, struct error *err)
{
	char **labels = labels_create(trace, "");
	bool any = false;
	for (size_t i = 0; i < trace->function_count; i++)
		if (matches(pattern, trace->functions[i].name) || matches(pattern, labels[i]))
			any = chosen[i] = true;
	labels_free(labels);
	if (any)
		return true;
	struct suggestion near = { .wanted = pattern };
	for (size_t i = 0; i < trace->function_count; i++)
		if (!strpbrk(trace->functions[i].name, "\n\t"))
			suggestion_offer(&near, trace->functions[i].name);
	return near.best ? fail(err, "no recorded function matches \"%s\"; did you mean \"%s\"?", pattern,
				near.best)
			 : fail(err, "no recorded function matches \"%s\"; `stylet report` lists them",
				pattern);
}

// `wanted` may be NULL, for any.
static bool choose_threads(const struct trace *trace, int32_t pid, const char *wanted, bool *chosen,
			   struct error *err)
{
	bool any = false, has_process = false;
	for (size_t i = 0; i < trace->thread_count; i++) {
		const struct trace_thread *thread = &trace->threads[i];
		if (pid && trace->processes[thread->process].pid != pid)
			continue;
		has_process = true;
		char id[16];
		snprintf(id, sizeof(id), "%d", thread->tid);
		if (!wanted || strcmp(wanted, id) == 0 || matches(wanted, thread->name))
			any = chosen[i] = true;
	}
	if (pid && !has_process)
		return fail(err, "no process %d was recorded; `stylet report --by-thread` lists them", pid);
	return any ||
	       fail(err, "no recorded thread matches \"%s\"; `stylet report --by-thread` lists them", wanted);
}

static uint64_t time_in(const struct trace *trace, int64_t since_start_ns)
{
	uint64_t ns;
	return __builtin_add_overflow(trace->start_ns, since_start_ns, &ns) ? UINT64_MAX : ns;
}

bool choice_resolve(const struct choice *choice, const struct trace *trace, struct walk_filter *filter_ret,
		    struct error *err)
{
	bool *threads = choice->threads.count || choice->pid ? allocate(trace->thread_count + 1, 1) : NULL;
	bool *functions = choice->functions.count ? allocate(trace->function_count + 1, 1) : NULL;
	*filter_ret = (struct walk_filter){
		.threads = threads,
		.functions = functions,
		.most_depth = choice->most_depth,
		.from_ns = choice->from_ns ? time_in(trace, choice->from_ns) : 0,
		.to_ns = choice->to_ns ? time_in(trace, choice->to_ns) : 0,
	};
	if ((uint64_t)choice->from_ns > trace->end_ns - trace->start_ns)
		return fail(err, "the trace ends at %.9f s, before the chosen time",
			    (double)(trace->end_ns - trace->start_ns) / 1e9);
	if (choice->pid && !choice->threads.count && !choose_threads(trace, choice->pid, NULL, threads, err))
		return false;
	for (size_t i = 0; threads && i < choice->threads.count; i++)
		if (!choose_threads(trace, choice->pid, choice->threads.items[i], threads, err))
			return false;
	for (size_t i = 0; functions && i < choice->functions.count; i++)
		if (!choose_functions(trace, choice->functions.items[i], functions, err))
			return false;
	return true;
}

void walk_filter_free(struct walk_filter *filter)
{
	free((void *)filter->threads);
	free((void *)filter->functions);
	*filter = (struct walk_filter){ 0 };
}
