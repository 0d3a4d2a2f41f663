// Prints a line for its start, each nudge and its exit. Its arguments are printed, and some are also orders.
#include <string.h>

#include "dr_api.h"

static client_id_t own_id;

static void on_nudge(void *drcontext, uint64 argument)
{
	(void)drcontext;
	dr_printf("nudge %x %lx\n", own_id, argument);
}

static void on_exit_event(void)
{
	dr_printf("exit %x\n", own_id);
}

static void on_thread_exit(void *drcontext)
{
	(void)drcontext;
	dr_printf("thread exit\n");
}

static int use_stack(int kilobytes)
{
	volatile char block[1024] = { 1 };
	return kilobytes ? use_stack(kilobytes - 1) + block[0] : 0;
}

static void on_thread_start(void *drcontext)
{
	(void)drcontext;
	dr_printf("used %d KB\n", use_stack(2000));
}

static void obey(const char *order)
{
	uint64 value;
	if (strcmp(order, "exits") == 0)
		dr_register_exit_event(on_exit_event);
	else if (strcmp(order, "threads") == 0)
		dr_register_thread_exit_event(on_thread_exit);
	else if (strcmp(order, "deep") == 0)
		dr_register_thread_init_event(on_thread_start);
	else if (strcmp(order, "log") == 0)
		dr_log(NULL, DR_LOG_SYSCALLS, 2, "the client's line\n");
	else if (strcmp(order, "assert") == 0)
		DR_ASSERT(!order);
	else if (strcmp(order, "notify") == 0)
		dr_printf("notify %d\n", dr_is_notify_on());
	else if (*order == '?' && dr_get_integer_option(order + 1, &value))
		dr_printf("%s %lu\n", order + 1, value);
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	own_id = id;
	int count;
	const char **words;
	DR_ASSERT(dr_get_option_array(id, &count, &words) && count == argc);
	DR_ASSERT(*argv[0] == '/' && strcmp(argv[0], dr_get_client_path(id)) == 0);
	dr_printf("%s %x", dr_get_application_name(), id);
	for (int i = 1; i < argc; i++) {
		DR_ASSERT(strcmp(argv[i], words[i]) == 0);
		dr_printf(" [%s]", argv[i]);
	}
	dr_printf("\n");
	for (int i = 1; i < argc; i++)
		obey(argv[i]);
	dr_register_nudge_event(on_nudge, id);
}
