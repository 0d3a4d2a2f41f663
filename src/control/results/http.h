// Serves /metrics. libmicrohttpd is loaded on first use, so that no other run waits for it.
#pragma once

#include <stdio.h>

#include "base/error.h"

// Writes the page. Called from the server's own thread.
typedef bool page_writer(void *user, FILE *out, struct error *err);

struct http_server;

bool http_check_address(const char *address, struct error *err);
// Listens at HOST:PORT, but starts no thread yet.
struct http_server *http_open(const char *address, struct error *err);
// As a URL, with the port that was given to it. It lasts as long as the server.
const char *http_address(const struct http_server *server);
bool http_start(struct http_server *server, page_writer *write_page, void *user, struct error *err);
// Takes NULL too.
void http_close(struct http_server *server);
