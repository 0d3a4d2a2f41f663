// The service for library clients, on a socket. Each connection has a thread, and each file another, so that
// a client waits for nothing but its own file.
#pragma once

#include "trace/service/scribe.h"

struct server_options {
	const char *instance;
	// Each session gets a file in the folder; or, if that is NULL, they all join the scribe's file.
	const char *folder;
	struct scribe *scribe;
	struct queue_shape shape; // of a pool
	uint64_t memory_cap;      // for all pools together
	bool entries_only;
	// On any thread, for a session that is refused or a file that is incomplete. May be NULL.
	void (*complain)(const struct error *err);
};

enum { DEFAULT_BUFFER_BYTES = 256 << 10, DEFAULT_BUFFER_COUNT = 16, DEFAULT_MEMORY_CAP = 1 << 30 };

struct server;

// Clients can connect when it returns. The options' strings must outlast the server.
struct server *server_start(const struct server_options *options, struct error *err);
// Becomes readable when a client has asked for a stop, and waits for server_finish().
int server_stop_fd(const struct server *server);
// Commits and closes all sessions, and frees the server. False if any file that it made is incomplete.
bool server_finish(struct server *server, struct error *err);

// As another process: asks the instance to stop, and waits for its files.
bool server_ask_stop(const char *instance, struct error *err);
// Lines of `key: value`, to be freed; or NULL, with ESRCH in `err` if it is not running.
char *server_ask_status(const char *instance, struct error *err);
