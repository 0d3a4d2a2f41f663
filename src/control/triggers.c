// The controller's part in samples and watches.
#include <sys/mman.h>

#include "arch/x86_64/access.h"
#include "control/job.h"
#include "process/mappings.h"

void triggers_number_sites(struct job *job)
{
	const struct script *script = job->script;
	for (uint32_t i = 0, site; i < script->points.count; i++)
		if (is_trigger_point(&script->points.items[i]))
			subjects_life_site(&job->subjects, i, &site);
	// Before functions can fill the table.
	for (uint32_t i = 0, site; i < script->points.count; i++)
		if (is_life_point(&script->points.items[i]))
			subjects_life_site(&job->subjects, i, &site);
}

void triggers_start(struct job *job, struct perf_events *events, const struct stopped_process *stopped)
{
	struct error err;
	vector_each(thread, &stopped->threads) {
		if (perf_events_add_thread(events, &job->selection, thread->tid, &err))
			continue;
		fail_within(&err, "in process %d", stopped->pid);
		job_fail(job, &err);
		return;
	}
}

void triggers_start_in_child(struct job *job, struct follower *child)
{
	struct error err;
	if (!perf_events_add_thread(&child->events, &job->selection, child->link.pid, &err))
		notice(job->options->warn, "warning: in process %d: %s", child->link.pid,
		       child->link.memory < 0 ? "it has no samples or watches, as it is not dumpable"
					      : err.message);
}

static int64_t find_access_form(const struct job *job, uint64_t tag, uint64_t address, bool ends_there)
{
	const struct subject *subject = subject_of_tag(&job->subjects, tag);
	if (!subject)
		return -1;
	const struct function *function = module_function_at(subject->file->module, address - ends_there);
	uint64_t start = function ? function->address : address, size;
	const uint8_t *code = module_bytes(subject->file->module, start, &size);
	return code ? access_form_at(code, size, address - start, ends_there).word : 0;
}

static int64_t find_protection(pid_t pid, uint64_t address)
{
	scoped_mappings mappings = { 0 };
	struct error ignored;
	if (!proc_mappings(live_thread(pid), &mappings, &ignored))
		return -1;
	const struct mapping *mapping = mapping_at(&mappings, address);
	if (!mapping)
		return PROTECTION_UNMAPPED;
	return (int64_t)mapping->end | (mapping->is_readable ? PROT_READ : 0) |
	       (mapping->is_writable ? PROT_WRITE : 0) | (mapping->is_executable ? PROT_EXEC : 0);
}

int64_t triggers_serve(struct job *job, struct follower *follower, const struct agent_request *request)
{
	const uint64_t *argument = request->arguments;
	switch (request->kind) {
	case REQUEST_SLOT:
		return perf_events_set_slot(&follower->events, argument[0], argument[1], argument[2],
					    argument[3])
			       ? 0
			       : -1;
	case REQUEST_ACCESS_FORM:
		return find_access_form(job, argument[0], argument[1], argument[2]);
	case REQUEST_PROTECTION:
		return find_protection(follower->link.pid, argument[0]);
	case REQUEST_END_EVENTS:
		if (follower->events.descriptors.count)
			notice(job->options->warn,
			       "warning: process %d has no samples or watches from here on: it has several "
			       "threads "
			       "and keeps a SIGTRAP pending",
			       follower->link.pid);
		job->slot_hits += perf_events_close(&follower->events);
		return 0;
	default:
		return -1;
	}
}

static bool was_loaded(const struct job *job, const struct module *module)
{
	vector_each(subject, &job->subjects.all)
		if ((*subject)->file->module == module)
			return true;
	return false;
}

void triggers_finish(struct job *job)
{
	vector_each(point, &job->script->points)
		if (point->watched_module && !point->optional && !job->has_failed &&
		    job->subjects.all.count && !was_loaded(job, point->watched_module))
			notice(job->options->warn,
			       "warning: %s never fired: %s was never loaded by a probed process",
			       point->text, module_path(point->watched_module));
	struct shared_header *shared = job->memory.shared;
	uint64_t seen = __atomic_load_n(&shared->slot_hits, __ATOMIC_RELAXED);
	shared->losses[LOSS_WATCH] = job->slot_hits > seen ? job->slot_hits - seen : 0;
}
