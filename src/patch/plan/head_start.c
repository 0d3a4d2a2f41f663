#include "patch/plan/head_start.h"

#include <pthread.h>

#include "protocol/hooked_calls.h"

struct head_start {
	pthread_t thread;
	bool is_running;
	struct module *module;
	struct planner *planner;
	syscall_sites sites;
};

static void *work(void *user)
{
	struct head_start *start = user;
	start->planner = planner_create(start->module);
	planner_find_syscalls(start->planner, is_hooked_call, &start->sites);
	return NULL;
}

struct head_start *head_start_begin(struct module *module)
{
	struct head_start *start = allocate(1, sizeof(*start));
	start->module = module;
	start->is_running = pthread_create(&start->thread, NULL, work, start) == 0;
	return start;
}

void head_start_await(struct head_start *start)
{
	if (!start || !start->is_running)
		return;
	pthread_join(start->thread, NULL);
	start->is_running = false;
}

bool head_start_take(struct head_start *start, struct planner **planner_ret, syscall_sites *sites_ret)
{
	head_start_await(start);
	if (!start || !start->planner)
		return false;
	*planner_ret = start->planner;
	*sites_ret = start->sites;
	*start = (struct head_start){ 0 };
	return true;
}

void head_start_free(struct head_start *start)
{
	struct planner *planner;
	syscall_sites sites;
	if (head_start_take(start, &planner, &sites)) {
		planner_destroy(planner);
		vector_free(&sites);
	}
	free(start);
}
