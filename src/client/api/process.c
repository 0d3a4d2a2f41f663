// What clients ask about the process, and how they end it.
#include <string.h>

#include "client/api/services.h"
#include "client/host/exits.h"

void dr_abort(void)
{
	dr_abort_with_code(255);
}

void dr_abort_with_code(int exit_code)
{
	host_abort(exit_code);
}

void dr_exit_process(int exit_code)
{
	if (host.stage == HOST_ABSENT)
		exit(exit_code);
	host_spare_process(exit_code);
	host_exit_process(exit_code);
}

const char *dr_get_application_name(void)
{
	return host_program_name();
}

process_id_t dr_get_process_id(void)
{
	return (process_id_t)RAW(getpid);
}

process_id_t dr_get_process_id_from_drcontext(void *drcontext)
{
	(void)drcontext;
	return dr_get_process_id();
}

process_id_t dr_get_parent_id(void)
{
	return (process_id_t)RAW(getppid);
}

bool dr_attached_midrun(void)
{
	return host.was_attached;
}

static int failure(dr_error_code_t code)
{
	struct host_thread *thread = calling_thread();
	if (thread)
		api_of(thread)->error_code = code;
	return -1;
}

dr_error_code_t dr_get_error_code(void *drcontext)
{
	return api_of(named_thread(drcontext, __func__))->error_code;
}

int dr_num_app_args(void)
{
	return host.program_argc ?: failure(DR_ERROR_NOT_IMPLEMENTED);
}

int dr_get_app_args(dr_app_arg_t *args_array, int args_count)
{
	if (!args_array || args_count < 0)
		return failure(DR_ERROR_INVALID_PARAMETER);
	int count = dr_num_app_args();
	count = count < args_count ? count : args_count;
	for (int i = 0; i < count; i++) {
		char *text = host.program_argv[i];
		args_array[i] = (dr_app_arg_t){ text, strlen(text) + 1, DR_APP_ARG_CSTR_COMPAT };
	}
	return count;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
const char *dr_app_arg_as_cstring(dr_app_arg_t *app_arg, char *buf, int buf_size)
{
	(void)buf, (void)buf_size; // for conversions, which no argument here needs
	if (app_arg && app_arg->encoding == DR_APP_ARG_CSTR_COMPAT)
		return app_arg->start;
	failure(app_arg ? DR_ERROR_UNKNOWN_ENCODING : DR_ERROR_INVALID_PARAMETER);
	return NULL;
}
