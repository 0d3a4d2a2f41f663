#include "client/inject/inject.h"

#include <stddef.h>

#define ABSENT "this version cannot run C clients"

struct injector *inject_at_exec(const struct host_order *order, struct error *err)
{
	(void)order;
	fail(err, ABSENT);
	return NULL;
}

void inject_cancel(struct injector *injector)
{
	(void)injector;
}

bool host_attach(pid_t pid, const struct host_order *order, struct error *err)
{
	(void)pid, (void)order;
	return fail(err, ABSENT);
}

bool host_detach(pid_t pid, struct error *err)
{
	(void)pid;
	return fail(err, ABSENT);
}

bool host_nudge(pid_t pid, uint32_t client, uint64_t argument, unsigned timeout_ms, struct error *err)
{
	(void)pid, (void)client, (void)argument, (void)timeout_ms;
	return fail(err, ABSENT);
}

bool host_describe(pid_t pid, struct host_facts *facts_ret)
{
	(void)pid, (void)facts_ret;
	return false;
}
