// awkward DEED...: does things, as it starts or as it leaves, that must not harm a program that goes on.
// Built with -DEARLY, it aborts in a constructor.
#include <assert.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dr_api.h"

static char *volatile nowhere = (char *)16;

static void give_up(void)
{
	dr_abort_with_code(7);
}

#ifdef EARLY
static __attribute__((constructor)) void construct(void)
{
	give_up();
}
#endif

static void give_up_at_module(void *context, const module_data_t *module, bool is_loaded)
{
	(void)context, (void)module, (void)is_loaded;
	give_up();
}

static void read_nowhere(void)
{
	char copy;
	volatile bool has_faulted = false;
	DR_TRY_EXCEPT(
		dr_get_current_drcontext(), { *nowhere = 0; }, { has_faulted = true; });
	DR_ASSERT(has_faulted && !dr_safe_read(nowhere, 1, &copy, NULL));
}

static void read_at_exit(void)
{
	read_nowhere();
	dr_printf("read\n");
}

// Until a file appears.
static void linger(void)
{
	dr_printf("lingering\n");
	while (!dr_delete_file("go-on"))
		dr_sleep(1);
	read_at_exit();
}

static void flush_for_ever(void *unused)
{
	for ((void)unused;;) {
		flockfile(stdout);
		fflush(NULL);
		funlockfile(stdout);
	}
}

static void read_for_ever(void *unused)
{
	for ((void)unused;; dr_thread_yield())
		read_nowhere();
}

static void sleep_for_ever(void *unused)
{
	for ((void)unused;;)
		dr_sleep(1000000);
}

static void *wait_for_ever(void *unused)
{
	dr_event_wait(dr_event_create());
	return unused;
}

static void start_threads(void)
{
	pthread_t thread;
	DR_ASSERT(dr_create_client_thread(read_for_ever, NULL) &&
		  dr_create_client_thread(sleep_for_ever, NULL) &&
		  pthread_create(&thread, NULL, wait_for_ever, NULL) == 0);
}

static void free_twice(void)
{
	void *block = dr_global_alloc(10);
	dr_global_free(block, 10);
	dr_global_free(block, 10);
	DR_ASSERT(dr_global_alloc(10) != dr_global_alloc(10)); // NOLINT(misc-redundant-expression)
}

static dr_emit_flags_t pass(void *context, void *tag, instrlist_t *block, bool for_trace, bool translating)
{
	(void)context, (void)tag, (void)block, (void)for_trace, (void)translating;
	return DR_EMIT_DEFAULT;
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id;
	for (int i = 1; i < argc; i++) {
#define IS(deed) (strcmp(argv[i], deed) == 0)
		DR_ASSERT(!IS("asserts"));
		assert(!IS("asserts-in-c")); // NOLINT(bugprone-assert-side-effect)
		if (IS("prints"))
			dr_printf("bare\n"), printf("buffered\n");
		else if (IS("threads"))
			start_threads();
		else if (IS("frees-twice"))
			free_twice();
		else if (IS("reads-at-exit"))
			dr_register_exit_event(read_at_exit);
		else if (IS("lingers"))
			dr_register_exit_event(linger);
		else if (IS("flushes"))
			dr_create_client_thread(flush_for_ever, NULL);
		else if (IS("aborts-in-c"))
			abort();
		else if (IS("exits-at-once"))
			_exit(7);
		else if (IS("wants-blocks"))
			dr_register_bb_event(pass);
		else if (IS("aborts-at-module"))
			dr_register_module_load_event(give_up_at_module);
		else if (IS("aborts"))
			give_up();
		else if (IS("faults"))
			*nowhere = 0;
		else if (IS("exits"))
			errx(7, "no such option");
		else if (IS("exits-process"))
			dr_exit_process(7);
	}
}
