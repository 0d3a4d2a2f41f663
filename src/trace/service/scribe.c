#include "trace/service/scribe.h"

#include <sys/param.h>

#include "base/futex.h"
#include "base/vector.h"
#include "trace/service/thread.h"

#define FLUSH_PERIOD_NS NS_PER_SECOND

struct job {
	scribe_job *run;
	void *argument;
};

typedef VECTOR(struct job) job_list;

struct scribe {
	struct scribe_options options;
	pthread_t thread;
	uint32_t own_bell;

	// The thread's own, until it has ended.
	struct trace_writer *writer;
	bool has_told_failure, is_ending, is_complete;
	struct error error;
	struct job last;

	pthread_mutex_t lock;
	pthread_cond_t progressed;
	job_list jobs;
	uint64_t jobs_posted, jobs_done;
	struct trace_totals totals;
};

static void run_jobs(struct scribe *scribe)
{
	pthread_mutex_lock(&scribe->lock);
	job_list jobs = scribe->jobs;
	scribe->jobs = (job_list){ 0 };
	pthread_mutex_unlock(&scribe->lock);
	vector_each(job, &jobs) {
		job->run(scribe->writer, job->argument);
		LOCKED(&scribe->lock);
		if (scribe->writer)
			scribe->totals = trace_writer_totals(scribe->writer);
		scribe->jobs_done++;
		pthread_cond_broadcast(&scribe->progressed);
	}
	vector_free(&jobs);
}

static void publish(struct scribe *scribe)
{
	const struct error *failure = trace_writer_failure(scribe->writer);
	if (failure && !scribe->has_told_failure && scribe->options.failed) {
		scribe->has_told_failure = true;
		scribe->options.failed(scribe->options.user, failure);
	}
	LOCKED(&scribe->lock);
	scribe->totals = trace_writer_totals(scribe->writer);
}

static void *run_thread(void *argument)
{
	struct scribe *scribe = argument;
	const struct scribe_options *options = &scribe->options;
	int64_t flush_ns = monotonic_ns() + FLUSH_PERIOD_NS;
	for (;;) {
		uint32_t rung = __atomic_load_n(options->bell, __ATOMIC_SEQ_CST);
		run_jobs(scribe);
		if (scribe->is_ending)
			return NULL;
		bool is_sweep = monotonic_ns() >= flush_ns;
		int64_t rest_ns = options->collect ? options->collect(options->user, scribe->writer, is_sweep)
						   : FLUSH_PERIOD_NS;
		if (is_sweep) {
			trace_writer_flush(scribe->writer);
			flush_ns = monotonic_ns() + FLUSH_PERIOD_NS;
		}
		publish(scribe);
		if (rest_ns > 0)
			futex_wait(options->bell, rung, MIN(rest_ns, flush_ns - monotonic_ns()));
	}
}

static uint64_t add_job(struct scribe *scribe, scribe_job *run, void *argument)
{
	pthread_mutex_lock(&scribe->lock);
	vector_push(&scribe->jobs, (struct job){ run, argument });
	uint64_t ticket = ++scribe->jobs_posted;
	pthread_mutex_unlock(&scribe->lock);
	futex_ring(scribe->options.bell);
	return ticket;
}

static void wait_for_job(struct scribe *scribe, uint64_t ticket)
{
	LOCKED(&scribe->lock);
	while (scribe->jobs_done < ticket)
		pthread_cond_wait(&scribe->progressed, &scribe->lock);
}

static void create_file(struct trace_writer *none, void *argument)
{
	(void)none;
	struct scribe *scribe = argument;
	scribe->writer = trace_writer_create(&scribe->options.file, &scribe->error);
	scribe->is_ending = !scribe->writer;
}

static void finish_file(struct trace_writer *writer, void *argument)
{
	struct scribe *scribe = argument;
	if (scribe->last.run)
		scribe->last.run(writer, scribe->last.argument);
	struct trace_totals totals;
	scribe->is_complete = trace_writer_finish(writer, &totals, &scribe->error);
	scribe->writer = NULL;
	scribe->is_ending = true;
	LOCKED(&scribe->lock);
	scribe->totals = totals;
}

static void scribe_free(struct scribe *scribe)
{
	vector_free(&scribe->jobs);
	free(scribe);
}

struct scribe *scribe_start(const struct scribe_options *options, struct error *err)
{
	struct scribe *scribe = allocate(1, sizeof(*scribe));
	*scribe = (struct scribe){ .options = *options,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .progressed = PTHREAD_COND_INITIALIZER };
	if (!options->bell)
		scribe->options.bell = &scribe->own_bell;
	uint64_t creation = add_job(scribe, create_file, scribe);
	if (thread_start(&scribe->thread, run_thread, scribe, err)) {
		wait_for_job(scribe, creation);
		if (scribe->writer)
			return scribe;
		pthread_join(scribe->thread, NULL);
		*err = scribe->error;
	}
	scribe_free(scribe);
	return NULL;
}

void scribe_post(struct scribe *scribe, scribe_job *run, void *argument)
{
	add_job(scribe, run, argument);
}

void scribe_call(struct scribe *scribe, scribe_job *run, void *argument)
{
	wait_for_job(scribe, add_job(scribe, run, argument));
}

struct trace_totals scribe_totals(struct scribe *scribe)
{
	LOCKED(&scribe->lock);
	return scribe->totals;
}

bool scribe_finish(struct scribe *scribe, scribe_job *last, void *argument, struct trace_totals *totals_ret,
		   struct error *err)
{
	scribe->last = (struct job){ last, argument };
	add_job(scribe, finish_file, scribe);
	pthread_join(scribe->thread, NULL);
	bool is_complete = scribe->is_complete;
	*totals_ret = scribe->totals;
	if (!is_complete)
		*err = scribe->error;
	scribe_free(scribe);
	return is_complete;
}
