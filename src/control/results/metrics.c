#include "control/results/metrics.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/destination.h"
#include "base/futex.h"
#include "control/results/http.h"
#include "control/results/prometheus.h"

#define PATIENCE_NS (5 * NS_PER_SECOND)
#define LONGEST_REST_NS (PATIENCE_NS / 4)

// However often snapshots are asked for, probed threads are left alone between them: for so many times as
// long as one took.
enum { REST_FACTOR = 20, REST_FACTOR_AFTER_FAILURE = 4 };

struct request {
	struct snapshot *snapshot;
	struct error *err;
	bool is_taken;
	struct request *next;
};

struct metrics {
	struct metrics_settings settings;
	struct script_host *host;
	uint32_t *bell;
	notice_sink *warn;
	struct http_server *server; // or NULL
	pthread_t writer;
	bool has_writer;
	int64_t rested_at;

	pthread_mutex_t lock; // over what follows, and over the host once it is finished
	pthread_cond_t changed;
	struct request *requests;
	bool is_finished;
};

// False when the time is over.
static bool wait_until(struct metrics *metrics, int64_t deadline)
{
	struct timespec time = timespec_of(deadline);
	return pthread_cond_clockwait(&metrics->changed, &metrics->lock, CLOCK_MONOTONIC, &time) != ETIMEDOUT;
}

static bool ask_for_snapshot(struct metrics *metrics, struct snapshot *snapshot_ret, struct error *err)
{
	pthread_mutex_lock(&metrics->lock);
	struct request request = { .snapshot = snapshot_ret, .err = err }, **last = &metrics->requests;
	while (*last)
		last = &(*last)->next;
	*last = &request;
	fail(err, "the script is busy, or its output is not being read");
	futex_ring(metrics->bell);
	for (int64_t deadline = monotonic_ns() + PATIENCE_NS;
	     !request.is_taken && !metrics->is_finished && wait_until(metrics, deadline);)
		continue;
	for (struct request **link = &metrics->requests; *link; link = &(*link)->next) {
		if (*link == &request) {
			*link = request.next;
			break;
		}
	}
	if (!request.is_taken && metrics->is_finished)
		request.is_taken = snapshot_take(metrics->host, snapshot_ret, err);
	pthread_mutex_unlock(&metrics->lock);
	return request.is_taken;
}

int64_t metrics_serve(struct metrics *metrics)
{
	pthread_mutex_lock(&metrics->lock);
	int64_t start = monotonic_ns();
	struct request *request = metrics->requests;
	if (request && start >= metrics->rested_at) {
		request->is_taken = snapshot_take(metrics->host, request->snapshot, request->err);
		if (request->is_taken)
			metrics->requests = request->next;
		int64_t rest_ns = (monotonic_ns() - start) *
				  (request->is_taken ? REST_FACTOR : REST_FACTOR_AFTER_FAILURE);
		metrics->rested_at = monotonic_ns() + MIN(rest_ns, LONGEST_REST_NS);
		pthread_cond_broadcast(&metrics->changed);
	}
	int64_t due = metrics->requests ? metrics->rested_at : INT64_MAX;
	pthread_mutex_unlock(&metrics->lock);
	return due;
}

static bool write_page(void *metrics, FILE *out, struct error *err)
{
	struct snapshot snapshot;
	if (!ask_for_snapshot(metrics, &snapshot, err))
		return false;
	prometheus_write(out, &snapshot);
	snapshot_free(&snapshot);
	return true;
}

static bool open_file(struct destination *file, const char *path, struct error *err)
{
	struct stat old;
	if (strcmp(path, "-") == 0 || (stat(path, &old) == 0 && !S_ISREG(old.st_mode)))
		return fail(err, "--prometheus needs a regular file, which %s is not", path);
	if (!destination_open(file, path, (const char *[]){ NULL }, err))
		return false;
	return file->draft ||
	       fail(err, "--prometheus needs a file of its own, but %s is the standard output", path);
}

static bool write_file(struct metrics *metrics, struct error *err)
{
	// The wait comes first, so that a kill meanwhile leaves no draft behind.
	struct snapshot snapshot;
	if (!ask_for_snapshot(metrics, &snapshot, err))
		return false;
	struct destination file = { 0 };
	bool ok = open_file(&file, metrics->settings.path, err);
	if (ok)
		prometheus_write(file.file, &snapshot);
	ok = ok && destination_commit(&file, err);
	destination_discard(&file);
	snapshot_free(&snapshot);
	return ok;
}

// False once the script has finished.
static bool sleep_until(struct metrics *metrics, int64_t deadline)
{
	pthread_mutex_lock(&metrics->lock);
	while (!metrics->is_finished && wait_until(metrics, deadline))
		continue;
	bool goes_on = !metrics->is_finished;
	pthread_mutex_unlock(&metrics->lock);
	return goes_on;
}

// A full disk does not end a run that may have gone on for weeks.
static void *keep_file(void *user)
{
	struct metrics *metrics = user;
	bool was_written = true;
	int64_t due;
	do {
		struct error err;
		due = monotonic_ns() + metrics->settings.interval_ns;
		bool is_written = write_file(metrics, &err);
		if (!is_written && was_written)
			notice(metrics->warn, "warning: the metrics are out of date: %s", err.message);
		was_written = is_written;
	} while (sleep_until(metrics, due));
	return NULL;
}

struct metrics *metrics_create(const struct metrics_settings *settings, uint32_t *bell, notice_sink *warn,
			       struct error *err)
{
	struct destination trial = { 0 };
	bool can_write = !settings->path || open_file(&trial, settings->path, err);
	destination_discard(&trial);
	struct http_server *server = NULL;
	if (!can_write || (settings->address && !(server = http_open(settings->address, err))))
		return NULL;
	struct metrics *metrics = allocate(1, sizeof(*metrics));
	*metrics = (struct metrics){ .settings = *settings,
				     .warn = warn,
				     .server = server,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .changed = PTHREAD_COND_INITIALIZER };
	metrics->bell = bell;
	return metrics;
}

bool metrics_start(struct metrics *metrics, struct script_host *host, struct error *err)
{
	metrics->host = host;
	if (metrics->server && !http_start(metrics->server, write_page, metrics, err))
		return false;
	if (metrics->server)
		notice(metrics->warn, "serving %s", http_address(metrics->server));
	if (!metrics->settings.path)
		return true;
	metrics->has_writer = (errno = pthread_create(&metrics->writer, NULL, keep_file, metrics)) == 0;
	return metrics->has_writer || fail_os(err, "cannot start a thread");
}

static void stop_writer(struct metrics *metrics)
{
	pthread_mutex_lock(&metrics->lock);
	metrics->is_finished = true;
	pthread_cond_broadcast(&metrics->changed);
	pthread_mutex_unlock(&metrics->lock);
	if (metrics->has_writer)
		pthread_join(metrics->writer, NULL);
	metrics->has_writer = false;
}

bool metrics_finish(struct metrics *metrics, struct error *err)
{
	stop_writer(metrics);
	return !metrics->settings.path || write_file(metrics, err);
}

void metrics_destroy(struct metrics *metrics)
{
	if (!metrics)
		return;
	stop_writer(metrics);
	http_close(metrics->server);
	free(metrics);
}
