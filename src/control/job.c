#include "control/job.h"

#include "base/futex.h"

void job_end(struct job *job)
{
	struct shared_header *shared = job->memory.shared;
	uint32_t active = RUN_ACTIVE;
	bool was_ending = __atomic_exchange_n(&job->is_ending, true, __ATOMIC_ACQ_REL);
	__atomic_compare_exchange_n(&shared->state, &active, RUN_EXITED, false, __ATOMIC_SEQ_CST,
				    __ATOMIC_RELAXED);
	if (!was_ending)
		futex_ring(&shared->vacancy_bell);
	futex_ring(&shared->output_bell);
	futex_ring(&shared->request_bell);
}

void job_fail(struct job *job, const struct error *err)
{
	if (!__atomic_exchange_n(&job->has_failed, true, __ATOMIC_ACQ_REL))
		job->options->complain(err->message);
	job_end(job);
}
