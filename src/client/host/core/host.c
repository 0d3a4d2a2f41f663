#include "client/host/core/host.h"

#include <errno.h>

#include "client/boot/raw.h"
#include "protocol/hosted.h"

struct host host;

bool host_may_call(int64_t number)
{
	return !host.agent || host.agent->allows(number);
}

void host_abort(int status)
{
	void (*on_abort)(int) = __atomic_load_n(&host.on_abort, __ATOMIC_RELAXED);
	if (on_abort)
		on_abort(status);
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
