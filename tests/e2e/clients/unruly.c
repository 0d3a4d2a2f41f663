// A client whose callback on target() misbehaves as its argument says. The one on second(), and the exit
// event, need the locks that the first may have taken.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dr_api.h"

#define IS(name) (strcmp(mode, name) == 0)

static const char *mode;
static void *mutex;
static int hits;
static char *volatile bad = (char *)8;

static void *read_for_ever(void *stream)
{
	fgetc(stream);
	return NULL;
}

static void start_reader(void)
{
	int ends[2];
	pthread_t reader;
	DR_ASSERT(pipe(ends) == 0);
	FILE *stream = fdopen(ends[0], "r");
	pthread_create(&reader, NULL, read_for_ever, stream);
	for (; ftrylockfile(stream) == 0; dr_sleep(1))
		funlockfile(stream);
}

// NOLINTNEXTLINE(misc-no-recursion)
static int use_stack(int kilobytes)
{
	volatile char room[1000];
	room[0] = 0;
	return kilobytes ? use_stack(kilobytes - 1) + room[0] : 0;
}

static dr_probe_return_t on_target(dr_mcontext_t *context)
{
	(void)context;
	if (IS("slow"))
		dr_sleep(2);
	if (IS("files"))
		fclose(fopen("/dev/null", "w"));
	if (dr_atomic_add32_return_sum(&hits, 1) != 1)
		return DR_PROBE_RETURN_NORMAL;
	if (IS("fault-locked") || IS("block-locked"))
		dr_mutex_lock(mutex);
	if (IS("fault-locked"))
		*bad = 1;
	if (IS("block-locked")) {
		flockfile(stdout);
		dr_write_file(STDOUT, "blocked\n", 8);
		for (;;)
			dr_sleep(1000);
	}
	if (IS("fault-printing"))
		printf("%s%s", "", bad);
	if (IS("reader"))
		start_reader();
	if (IS("deep"))
		use_stack(2000);
	return DR_PROBE_RETURN_NORMAL;
}

static dr_probe_return_t on_second(dr_mcontext_t *context)
{
	(void)context;
	dr_mutex_lock(mutex);
	fflush(stdout);
	dr_mutex_unlock(mutex);
	return DR_PROBE_RETURN_NORMAL;
}

static dr_signal_action_t on_signal(void *drcontext, dr_siginfo_t *info)
{
	(void)drcontext, (void)info;
	use_stack(2000);
	return DR_SIGNAL_DELIVER;
}

static void on_exit_event(void)
{
	on_second(NULL);
}

static void on_nudge(void *drcontext, uint64 argument)
{
	(void)drcontext;
	dr_printf("nudge %d\n", (int)argument);
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	mode = argv[argc - 1];
	mutex = dr_mutex_create();
	dr_probe_desc_t probes[] = {
		{ .insert_loc = { DR_PROBE_ADDR_EXP_FUNC, .exp_func = { "crowded", "target" } },
		  .callback_func = { DR_PROBE_ADDR_VIRTUAL, .vaddr = (app_pc)on_target } },
		{ .insert_loc = { DR_PROBE_ADDR_EXP_FUNC, .exp_func = { "crowded", "second" } },
		  .callback_func = { DR_PROBE_ADDR_VIRTUAL, .vaddr = (app_pc)on_second } },
	};
	dr_register_probes(probes, 2);
	dr_register_exit_event(on_exit_event);
	dr_register_nudge_event(on_nudge, id);
	if (IS("deep-signal"))
		dr_register_signal_event(on_signal);
}
