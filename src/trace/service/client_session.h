// One library client's session, from CreateSession until it is closed or run down.
#pragma once

#include "trace/client/protocol.h"
#include "trace/service/budget.h"
#include "trace/service/server.h"

struct client_link {
	int connection;
	pid_t pid;
	int stop_fd; // readable once the service is stopping
	const struct server_options *options;
	struct budget *budget;
	// Called once, before a client that closed its session hears that it is done.
	void (*ended)(void *user, bool has_begun, bool is_complete);
	void *user;
};

// False if the peer has hung up, or is no client: it sent something else, or has not read the last reply.
bool receive_request(int connection, struct request *request_ret);
// Answers the request for a session, and serves it to its end.
void client_session_run(const struct client_link *link);
