#include "control/results/http.h"

#include <dlfcn.h>
#include <microhttpd.h>
#include <netdb.h>
#include <string.h>

#include "base/memory.h"
#include "base/scoped.h"

enum { MOST_CONNECTIONS = 64, IDLE_SECONDS = 30, LAST_PORT = 65535 };

// clang-format off
#define EACH_FUNCTION(X) \
	X(start_daemon) X(stop_daemon) X(create_response_from_buffer) X(add_response_header) X(queue_response) \
	X(destroy_response)
// clang-format on

struct http_server {
#define DECLARE(name) __typeof__(MHD_##name) *name;
	EACH_FUNCTION(DECLARE)
#undef DECLARE
	int socket; // until the daemon has it
	char *url;
	struct MHD_Daemon *daemon;
	page_writer *write_page;
	void *user;
};

static bool load_library(struct http_server *server, struct error *err)
{
	void *library = dlopen("libmicrohttpd.so.12", RTLD_LAZY);
	bool ok = library;
#define LOAD(name) ok = ok && (server->name = dlsym(library, "MHD_" #name));
	EACH_FUNCTION(LOAD)
#undef LOAD
	return ok || fail(err, "--listen needs libmicrohttpd (Debian's libmicrohttpd12): %s", dlerror());
}

static struct addrinfo *look_up(const char *address, struct error *err)
{
	const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : "";
	int brackets = *address == '[' && colon && colon[-1] == ']';
	int length = colon ? (int)(colon - address) - 2 * brackets : 0;
	if (length <= 0 || (!brackets && strchr(address, ':') != colon) || !*port ||
	    port[strspn(port, "0123456789")] || strtoul(port, NULL, 10) > LAST_PORT) {
		fail(err, "--listen needs HOST:PORT, such as 127.0.0.1:9100 or [::1]:9100, not \"%s\"",
		     address);
		return NULL;
	}
	scoped_memory char *host = text_format("%.*s", length, address + brackets);
	struct addrinfo *found;
	int result = getaddrinfo(host, port,
				 &(struct addrinfo){ .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM },
				 &found);
	if (result)
		fail(err, "cannot listen at %s: %s", address, gai_strerror(result));
	return result ? NULL : found;
}

bool http_check_address(const char *address, struct error *err)
{
	struct addrinfo *found = look_up(address, err);
	if (found)
		freeaddrinfo(found);
	return found;
}

static bool listen_at(struct http_server *server, const struct addrinfo *place)
{
	struct sockaddr_storage bound;
	socklen_t size = sizeof(bound);
	char host[NI_MAXHOST], port[NI_MAXSERV];
	scoped_fd fd = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, place->ai_addr, place->ai_addrlen) < 0 || listen(fd, MOST_CONNECTIONS) < 0 ||
	    getsockname(fd, (struct sockaddr *)&bound, &size) < 0 ||
	    getnameinfo((struct sockaddr *)&bound, size, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV))
		return false;
	server->url = text_format(strchr(host, ':') ? "http://[%s]:%s/metrics" : "http://%s:%s/metrics", host,
				  port);
	server->socket = fd_take(&fd);
	return true;
}

struct http_server *http_open(const char *address, struct error *err)
{
	struct http_server *server = allocate(1, sizeof(*server));
	struct addrinfo *found = look_up(address, err);
	bool listens = false;
	if (found && load_library(server, err))
		for (const struct addrinfo *place = found; place && !listens; place = place->ai_next)
			listens = listen_at(server, place) || fail_os(err, "cannot listen at %s", address);
	if (found)
		freeaddrinfo(found);
	if (listens)
		return server;
	free(server);
	return NULL;
}

const char *http_address(const struct http_server *server)
{
	return server->url;
}

// Returns the status.
static unsigned write_answer(const struct http_server *server, const char *method, const char *path,
			     FILE *out)
{
	struct error err;
	if (strcmp(path, "/metrics") != 0) {
		fputs("the metrics are at /metrics\n", out);
		return MHD_HTTP_NOT_FOUND;
	}
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return MHD_HTTP_METHOD_NOT_ALLOWED;
	if (server->write_page(server->user, out, &err))
		return MHD_HTTP_OK;
	fprintf(out, "%s\n", err.message);
	return MHD_HTTP_SERVICE_UNAVAILABLE;
}

static enum MHD_Result answer(void *user, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_size, void **state) // NOLINT(readability-non-const-parameter)
{
	(void)version, (void)upload, (void)upload_size, (void)state;
	const struct http_server *server = user;
	char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);
	unsigned status = out ? write_answer(server, method, path, out) : 0;
	struct MHD_Response *response =
		out && fclose(out) == 0
			? server->create_response_from_buffer(size, text, MHD_RESPMEM_MUST_FREE)
			: NULL;
	if (!response) {
		free(text);
		return MHD_NO;
	}
	server->add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				    "text/plain; version=0.0.4; charset=utf-8");
	server->add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	enum MHD_Result result = server->queue_response(connection, status, response);
	server->destroy_response(response);
	return result;
}

bool http_start(struct http_server *server, page_writer *write_page, void *user, struct error *err)
{
	server->write_page = write_page;
	server->user = user;
	server->daemon =
		server->start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer,
				     server, MHD_OPTION_LISTEN_SOCKET, fd_take(&server->socket),
				     MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
				     MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
	return server->daemon || fail_os(err, "cannot serve %s", server->url);
}

void http_close(struct http_server *server)
{
	if (!server)
		return;
	if (server->daemon)
		server->stop_daemon(server->daemon);
	scoped_close(&server->socket);
	free(server->url);
	free(server);
}
