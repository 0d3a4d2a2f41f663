#include "client/host/core/host.h"

#include <errno.h>

#include "client/boot/raw.h"
#include "protocol/hosted.h"

struct host host;

bool host_may_call(int64_t number)
{
	return !host.agent || host.agent->allows(number);
}

void host_spare_process(int status)
{
	void (*before_end)(int) = __atomic_load_n(&host.before_end, __ATOMIC_RELAXED);
	if (before_end)
		before_end(status);
}

void host_abort(int status)
{
	host_spare_process(status);
	for (;;)
		RAW(exit_group, status);
}

uint64_t host_stack_bytes(void)
{
	enum { RESERVE = 512 << 10 };
	return host.settings.options.stack_size + RESERVE;
}

const char *host_program_name(void)
{
	return host.program_name ?: program_invocation_short_name;
}

const struct client *client_holding(uint64_t address)
{
	vector_each(client, &host.clients)
		if (address >= client->start && address < client->end)
			return client;
	return NULL;
}
