#include "trace/service/server.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "base/text.h"
#include "trace/client/endpoint.h"
#include "trace/service/client_session.h"
#include "trace/service/thread.h"

enum {
	MOST_SESSIONS = 512, // fewer than the connections, so that a full service can still be stopped
	FIRST_REQUEST_PATIENCE_MS = 10000,
	MOST_STATUS_BYTES = 8192,
};

struct server {
	struct server_options options;
	struct endpoint endpoint;
	char *lock_path;
	int lock_fd, listener;
	int asked_fd, stopping_fd, done_fd; // each is raised once, and stays readable
	pthread_t acceptor;
	struct budget budget;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	unsigned connections, sessions;
	uint64_t files, incomplete_files;
	bool is_stopping, is_done;
};

struct connection {
	struct server *server;
	int fd;
	pid_t pid;
};

static void answer(const struct connection *connection, enum stylet_trace_result result)
{
	endpoint_answer(connection->fd, (struct reply){ .result = result }, NULL, 0);
}

static enum stylet_trace_result admit_session(struct server *server)
{
	LOCKED(&server->lock);
	if (server->is_stopping)
		return STYLET_TRACE_ENDED;
	if (server->sessions == MOST_SESSIONS)
		return STYLET_TRACE_REFUSED;
	server->sessions++;
	return STYLET_TRACE_OK;
}

static void count_ended(void *user, bool has_begun, bool is_complete)
{
	struct server *server = user;
	LOCKED(&server->lock);
	server->sessions--;
	server->files += has_begun;
	server->incomplete_files += !is_complete;
	pthread_cond_broadcast(&server->changed);
}

static void serve_session(const struct connection *connection)
{
	struct server *server = connection->server;
	enum stylet_trace_result result = admit_session(server);
	if (result != STYLET_TRACE_OK) {
		answer(connection, result);
		return;
	}
	client_session_run(&(struct client_link){ .connection = connection->fd,
						  .pid = connection->pid,
						  .stop_fd = server->stopping_fd,
						  .options = &server->options,
						  .budget = &server->budget,
						  .ended = count_ended,
						  .user = server });
}

static enum stylet_trace_result wait_for_stop(struct server *server)
{
	// A recording ends with its program.
	if (!server->options.folder)
		return STYLET_TRACE_REFUSED;
	eventfd_write(server->asked_fd, 1);
	LOCKED(&server->lock);
	while (!server->is_done)
		pthread_cond_wait(&server->changed, &server->lock);
	return server->incomplete_files ? STYLET_TRACE_INCOMPLETE : STYLET_TRACE_OK;
}

static char *describe_status(struct server *server)
{
	const struct server_options *options = &server->options;
	uint64_t used = budget_used(&server->budget);
	scoped_memory char *folder =
		text_printable(options->folder ?: "(none: one file, of stylet record)", "");
	LOCKED(&server->lock);
	return text_format("state: %s\ninstance: %s\npid: %d\nsocket: %s\ndirectory: %s\nevents: %s\n"
			   "when behind: %s\nbuffer size: %u\nbuffer count: %u\nmemory cap: %" PRIu64 "\n"
			   "memory used: %" PRIu64 "\nsessions: %u\nfinished files: %" PRIu64 "\n"
			   "incomplete files: %" PRIu64 "\n",
			   server->is_stopping ? "stopping" : "running", options->instance, getpid(),
			   server->endpoint.address.sun_path, folder,
			   options->entries_only ? "entries" : "entries and exits",
			   options->shape.drops ? "drop" : "wait", options->shape.buffer_bytes,
			   options->shape.buffer_count, options->memory_cap, used, server->sessions,
			   server->files, server->incomplete_files);
}

static void serve_connection(const struct connection *connection)
{
	struct server *server = connection->server;
	struct pollfd waits[] = { { .fd = connection->fd, .events = POLLIN },
				  { .fd = server->done_fd, .events = POLLIN } };
	struct request request;
	if (TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), FIRST_REQUEST_PATIENCE_MS)) <= 0 ||
	    !receive_request(connection->fd, &request))
		return;
	if (request.kind == REQUEST_CREATE_SESSION) {
		serve_session(connection);
	} else if (request.kind == REQUEST_STOP) {
		answer(connection, wait_for_stop(server));
	} else if (request.kind == REQUEST_STATUS) {
		scoped_memory char *text = describe_status(server);
		answer(connection, STYLET_TRACE_OK);
		send(connection->fd, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT);
	} else {
		answer(connection, STYLET_TRACE_INVALID);
	}
}

static void drop_connection(struct connection *connection)
{
	struct server *server = connection->server;
	budget_give_connection(&server->budget, connection->pid);
	close(connection->fd);
	free(connection);
	LOCKED(&server->lock);
	server->connections--;
	pthread_cond_broadcast(&server->changed);
}

static void *run_connection(void *connection)
{
	serve_connection(connection);
	drop_connection(connection);
	return NULL;
}

static void accept_one(struct server *server)
{
	scoped_fd fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
	// Out of descriptors, the listener stays readable until a session ends.
	if (fd < 0 && errno != EAGAIN)
		sleep_ns(10 * NS_PER_MS);
	struct ucred peer;
	if (fd < 0 || !is_same_user(fd, &peer) || !budget_take_connection(&server->budget, peer.pid))
		return;
	struct connection *connection = allocate(1, sizeof(*connection));
	*connection = (struct connection){ server, fd_take(&fd), peer.pid };
	pthread_mutex_lock(&server->lock);
	server->connections++;
	pthread_mutex_unlock(&server->lock);
	pthread_t thread;
	struct error ignored;
	if (thread_start(&thread, run_connection, connection, &ignored))
		pthread_detach(thread);
	else
		drop_connection(connection);
}

static void *run_acceptor(void *argument)
{
	struct server *server = argument;
	struct pollfd waits[] = { { .fd = server->done_fd, .events = POLLIN },
				  { .fd = server->listener, .events = POLLIN } };
	while (!waits[0].revents)
		if (poll(waits, COUNT(waits), -1) > 0 && waits[1].revents)
			accept_one(server);
	return NULL;
}

static bool locate(struct endpoint *endpoint, const char *instance, struct error *err)
{
	if (!is_instance_id(instance))
		return fail(err,
			    "\"%s\" is no instance id: use up to %d letters, digits, dots, dashes and "
			    "underscores",
			    instance, MOST_INSTANCE_BYTES);
	if (!endpoint_locate(endpoint, instance))
		return fail(err, "the service's socket would have too long a path; set XDG_RUNTIME_DIR to a "
				 "shorter one");
	struct stat folder;
	return lstat(endpoint->folder, &folder) < 0 || is_private_folder(&folder) ||
	       fail(err, "%s is not a folder that only you can use; remove it, or set XDG_RUNTIME_DIR",
		    endpoint->folder);
}

static bool take_instance(struct server *server, struct error *err)
{
	const char *instance = server->options.instance, *folder = server->endpoint.folder;
	if (!locate(&server->endpoint, instance, err))
		return false;
	if (mkdir(folder, 0700) < 0 && errno != EEXIST)
		return fail_os(err, "cannot create %s", folder);
	// Another user may have been quicker.
	if (!locate(&server->endpoint, instance, err))
		return false;
	server->lock_path = text_format("%s/%s.lock", folder, instance);
	for (;;) {
		scoped_fd fd = open(server->lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
		struct stat file;
		if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &file) < 0)
			return errno == EWOULDBLOCK ? fail(err,
							   "the trace service \"%s\" is running already; "
							   "stop it, or use another instance id",
							   instance)
						    : fail_os(err, "cannot lock %s", server->lock_path);
		// A service that ends removes the file that it had locked.
		if (file.st_nlink) {
			server->lock_fd = fd_take(&fd);
			return true;
		}
	}
}

static bool start_listening(struct server *server, struct error *err)
{
	const struct sockaddr_un *address = &server->endpoint.address;
	// With the lock held, a socket that is there is a dead service's.
	unlink(address->sun_path);
	if ((server->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0 ||
	    bind(server->listener, (const struct sockaddr *)address, sizeof(*address)) < 0 ||
	    listen(server->listener, SOMAXCONN) < 0 || (server->asked_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
	    (server->stopping_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
	    (server->done_fd = eventfd(0, EFD_CLOEXEC)) < 0)
		return fail_os(err, "cannot listen on %s", address->sun_path);
	return thread_start(&server->acceptor, run_acceptor, server, err);
}

static void give_up_instance(struct server *server)
{
	if (server->lock_fd >= 0) {
		unlink(server->endpoint.address.sun_path);
		unlink(server->lock_path);
	}
	scoped_close(&server->listener);
	scoped_close(&server->lock_fd);
}

static void server_free(struct server *server)
{
	scoped_close(&server->asked_fd);
	scoped_close(&server->stopping_fd);
	scoped_close(&server->done_fd);
	vector_free(&server->budget.shares);
	free(server->lock_path);
	free(server);
}

struct server *server_start(const struct server_options *options, struct error *err)
{
	struct server *server = allocate(1, sizeof(*server));
	*server =
		(struct server){ .options = *options,
				 .lock_fd = -1,
				 .listener = -1,
				 .asked_fd = -1,
				 .stopping_fd = -1,
				 .done_fd = -1,
				 .budget = { .lock = PTHREAD_MUTEX_INITIALIZER, .cap = options->memory_cap },
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .changed = PTHREAD_COND_INITIALIZER };
	if (take_instance(server, err) && start_listening(server, err))
		return server;
	give_up_instance(server);
	server_free(server);
	return NULL;
}

int server_stop_fd(const struct server *server)
{
	return server->asked_fd;
}

static void set_and_drain(struct server *server, bool *flag, const unsigned *count)
{
	LOCKED(&server->lock);
	*flag = true;
	pthread_cond_broadcast(&server->changed);
	while (*count)
		pthread_cond_wait(&server->changed, &server->lock);
}

bool server_finish(struct server *server, struct error *err)
{
	// It goes on listening meanwhile, so that a second stop waits for the files as well.
	eventfd_write(server->stopping_fd, 1);
	set_and_drain(server, &server->is_stopping, &server->sessions);
	eventfd_write(server->done_fd, 1);
	pthread_join(server->acceptor, NULL);
	give_up_instance(server);
	set_and_drain(server, &server->is_done, &server->connections);
	bool is_complete =
		!server->incomplete_files || fail(err, "incomplete trace files: %" PRIu64 " of %" PRIu64,
						  server->incomplete_files, server->files);
	server_free(server);
	return is_complete;
}

// Returns the connection, or -1.
static int ask(const char *instance, enum request_kind kind, struct reply *reply_ret, struct error *err)
{
	struct endpoint endpoint;
	if (!locate(&endpoint, instance, err))
		return -1;
	scoped_fd fd = -1;
	enum stylet_trace_result result = endpoint_connect(instance, &fd);
	if (result == STYLET_TRACE_NO_SERVICE) {
		fail(err, "the trace service \"%s\" is not running", instance);
		err->number = ESRCH;
	} else if (result == STYLET_TRACE_REFUSED) {
		fail(err, "another user is listening on %s", endpoint.address.sun_path);
	} else if (result != STYLET_TRACE_OK) {
		fail_os(err, "cannot connect to %s", endpoint.address.sun_path);
	} else if (!endpoint_ask(fd, (struct request){ .kind = kind }, reply_ret, (int[MOST_PASSED]){ 0 })) {
		fail(err, "the trace service \"%s\" did not answer: it has died, or is of another version",
		     instance);
	} else {
		return fd_take(&fd);
	}
	return -1;
}

bool server_ask_stop(const char *instance, struct error *err)
{
	struct reply reply;
	scoped_fd fd = ask(instance, REQUEST_STOP, &reply, err);
	if (fd < 0)
		return false;
	if (reply.result == STYLET_TRACE_REFUSED)
		return fail(err, "the trace service \"%s\" belongs to a run of `stylet record`; end that",
			    instance);
	return reply.result == STYLET_TRACE_OK ||
	       fail(err, "the trace service has stopped, but could not write all its files in full; `stylet "
			 "info` says which");
}

char *server_ask_status(const char *instance, struct error *err)
{
	struct reply reply;
	scoped_fd fd = ask(instance, REQUEST_STATUS, &reply, err);
	if (fd < 0)
		return NULL;
	char text[MOST_STATUS_BYTES] = "";
	if (TEMP_FAILURE_RETRY(recv(fd, text, sizeof(text) - 1, 0)) > 0)
		return text_copy(text);
	fail(err, "the trace service \"%s\" gave no status", instance);
	return NULL;
}
