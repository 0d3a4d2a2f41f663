// Calls the three libraries for front ends: front_end_calls MODE ROOT CLIENT [PID].
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "dr_config.h"
#include "dr_frontend.h"
#include "dr_inject.h"

// The libraries have functions of these names inside.
int fail, allocate, text_copy, host_nudge;

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d\n", __LINE__), exit(1)))
#define SAME(a, b) CHECK(strcmp(a, b) == 0)
#define APP "app", 0, false, DR_PLATFORM_DEFAULT

static const char *root, *client;
static char path[MAXIMUM_PATH], options[DR_MAX_OPTIONS_LENGTH];

static dr_config_status_t register_as(const char *name, process_id_t pid, dr_operation_mode_t mode,
				      const char *text)
{
	return dr_register_process(name, pid, false, root, mode, mode == DR_MODE_PROBE, DR_PLATFORM_DEFAULT,
				   text);
}

static void processes(void)
{
	CHECK(dr_register_client(APP, 1, 0, "/a.so", "") == DR_PROC_REG_INVALID);
	CHECK(register_as("app", 0, DR_MODE_PROBE, "-stack_sise 64K") == DR_CONFIG_OPTIONS_INVALID);
	CHECK(strstr(stylet_config_error(), "-stack_size"));
	CHECK(dr_register_process("app", 0, false, root, DR_MODE_PROBE, false, DR_PLATFORM_32BIT, "") ==
	      DR_CONFIG_INVALID_PARAMETER);
	static const dr_operation_mode_t modes[] = { DR_MODE_CODE_MANIPULATION, DR_MODE_PROBE,
						     DR_MODE_DO_NOT_RUN };
	for (int i = 0; i < 3; i++) {
		dr_operation_mode_t mode;
		bool debug;
		CHECK(!dr_process_is_registered(APP, NULL, NULL, NULL, NULL));
		CHECK(register_as("app", 0, modes[i], "-logdir \"a b\"") == DR_SUCCESS);
		CHECK(register_as("app", 0, modes[i], "") == DR_PROC_REG_EXISTS);
		CHECK(dr_process_is_registered(APP, path, &mode, &debug, options));
		CHECK(mode == modes[i] && debug == (mode == DR_MODE_PROBE));
		SAME(path, root);
		SAME(options, "-logdir \"a b\"");
		CHECK(dr_register_inject_paths(APP, "/other/lib64/release/libdynamorio.so", NULL) ==
		      DR_SUCCESS);
		CHECK(dr_process_is_registered(APP, path, NULL, NULL, NULL));
		SAME(path, "/other");
		CHECK(dr_unregister_process(APP) == DR_SUCCESS);
	}
	CHECK(dr_unregister_process(APP) == DR_PROC_REG_INVALID);
	CHECK(dr_get_config_dir(true, false, path, sizeof(path)) == DR_SUCCESS);
	SAME(path, "/etc/dynamorio");
	CHECK(dr_get_config_dir(false, true, path, 4) == DR_CONFIG_STRING_TOO_LONG);
}

static void clients(void)
{
	CHECK(register_as("app", 0, DR_MODE_CODE_MANIPULATION, NULL) == DR_SUCCESS);
	CHECK(dr_register_client(APP, 0xb, 0, "/b.so", "-x \"y z\"") == DR_SUCCESS);
	CHECK(dr_register_client(APP, 0xc, 1, "/c.so", NULL) == DR_SUCCESS);
	CHECK(dr_register_client(APP, 0xa, 0, "/a a.so", "") == DR_SUCCESS);
	CHECK(dr_register_client(APP, 0xa, 0, "/d.so", "") == DR_ID_CONFLICTING);
	CHECK(dr_register_client(APP, 0xd, 4, "/d.so", "") == DR_PRIORITY_INVALID);
	CHECK(dr_register_client(APP, 0xd, 0, "/d.so", "a;b") == DR_CONFIG_OPTIONS_INVALID);
	memset(options, 'x', sizeof(options) - 1);
	CHECK(dr_register_client(APP, 0xd, 0, "/d.so", options) == DR_CONFIG_STRING_TOO_LONG);
	dr_config_client_t narrow = { sizeof(narrow), 0xa, 0, "/a32.so", "", true };
	CHECK(dr_register_client_ex(APP, &narrow) == DR_SUCCESS);
	CHECK(dr_num_registered_clients(APP) == 4);

	size_t priority;
	CHECK(dr_get_client_info(APP, 0xb, &priority, path, options) == DR_SUCCESS && priority == 1);
	SAME(path, "/b.so");
	SAME(options, "-x \"y z\"");
	dr_client_iterator_t *iterator = dr_client_iterator_start(APP);
	for (client_id_t wanted = 0xa, id; wanted <= 0xc; wanted++) {
		CHECK(dr_client_iterator_hasnext(iterator));
		dr_client_iterator_next(iterator, &id, &priority, NULL, NULL);
		CHECK(id == wanted && priority == wanted - 0xa);
	}
	dr_config_client_t last = { .struct_size = sizeof(last), .path = path };
	CHECK(dr_client_iterator_next_ex(iterator, &last) == DR_SUCCESS && last.is_alt_bitwidth);
	SAME(path, "/a32.so");
	CHECK(!dr_client_iterator_hasnext(iterator));
	CHECK(dr_client_iterator_next_ex(iterator, &last) == DR_CONFIG_CLIENT_NOT_FOUND);
	dr_client_iterator_stop(iterator);
	CHECK(dr_unregister_client(APP, 0xa) == DR_SUCCESS && dr_num_registered_clients(APP) == 2);
	CHECK(dr_unregister_client(APP, 0xa) == DR_ID_INVALID);
}

static void helpers(void)
{
	bool yes;
	size_t used = 0;
	ssize_t length;
	char small[8], **copy;
	CHECK(drfront_bufprint(small, sizeof(small), &used, &length, "%d", 1234) == DRFRONT_SUCCESS &&
	      used == 4);
	CHECK(drfront_bufprint(small, sizeof(small), &used, &length, "%d", 5678) ==
	      DRFRONT_ERROR_INVALID_SIZE);
	drfront_string_replace_character(small, '2', '-');
	SAME(small, "1-34567");
	CHECK(drfront_get_env_var("LC_ALL", small, sizeof(small)) == DRFRONT_SUCCESS && *small == 'C');
	CHECK(drfront_get_env_var("PATH", small, sizeof(small)) == DRFRONT_ERROR_INVALID_SIZE);
	CHECK(drfront_get_app_full_path("env", path, sizeof(path)) == DRFRONT_SUCCESS);
	SAME(path, "/usr/bin/env");
	CHECK(drfront_is_64bit_app(path, &yes, NULL) == DRFRONT_SUCCESS && yes);
	CHECK(drfront_is_graphical_app(path, &yes) == DRFRONT_SUCCESS && !yes);
	CHECK(drfront_access(path, DRFRONT_WRITE, &yes) == DRFRONT_SUCCESS && !yes);
	CHECK(drfront_searchenv("no such file", "PATH", path, sizeof(path), &yes) == DRFRONT_ERROR && !yes);
	CHECK(drfront_get_absolute_path("./dynamorio", path, sizeof(path)) == DRFRONT_SUCCESS);
	SAME(path, root);
	CHECK(drfront_appdata_logdir("/usr", "logs", &yes, path, sizeof(path)) == DRFRONT_SUCCESS && !yes);
	SAME(path, "/tmp/logs");
	CHECK(drfront_create_dir("made") == DRFRONT_SUCCESS);
	CHECK(drfront_create_dir("made") == DRFRONT_ERROR_FILE_EXISTS);
	CHECK(drfront_dir_try_writable("made", &yes) == DRFRONT_SUCCESS && yes);
	CHECK(drfront_remove_dir("made") == DRFRONT_SUCCESS);
	CHECK(drfront_dir_exists("made", &yes) == DRFRONT_ERROR_INVALID_PATH && !yes);
	const TCHAR *words[] = { _T("one"), _T("two") };
	CHECK(drfront_convert_args(words, &copy, 2) == DRFRONT_SUCCESS && !copy[2]);
	SAME(copy[1], "two");
	CHECK(drfront_cleanup_args(copy, 2) == DRFRONT_SUCCESS);
}

static void configure(void *data)
{
	const char *name = dr_inject_get_image_name(data);
	process_id_t pid = dr_inject_get_process_id(data);
	CHECK(!dr_inject_process_inject(data, false, NULL) &&
	      strstr(stylet_inject_error(data), "no configuration"));
	CHECK(register_as(name, pid, DR_MODE_PROBE, "") == DR_SUCCESS);
	CHECK(dr_register_client(name, pid, false, DR_PLATFORM_64BIT, 7, 0, client, "by library") ==
	      DR_SUCCESS);
}

static void children(void)
{
	void *data;
	const char *command[] = { "sleep", "600", NULL };
	CHECK(dr_inject_process_create("no such program", command, &data) == ENOENT);
	CHECK(dr_inject_process_exit(data, true) == -1);
	CHECK(dr_inject_process_create("sleep", command, &data) == 0);
	process_id_t pid = dr_inject_get_process_id(data);
	CHECK(dr_inject_prepare_new_process_group(data) && getpgid(pid) == pid &&
	      dr_inject_process_run(data));
	CHECK(!dr_inject_wait_for_child(data, 1));
	CHECK(dr_nudge_pid(pid, 0, 0, 0) == DR_NUDGE_PID_NOT_INJECTED);
	CHECK(dr_inject_process_exit(data, true) == 128 + SIGKILL);
	CHECK(dr_nudge_pid(pid, 0, 0, 0) == DR_NUDGE_PID_NOT_FOUND);
}

static void in_place(void)
{
	void *data;
	const char *command[] = { "false", NULL };
	CHECK(dr_inject_prepare_to_exec("false", command, &data) == 0 &&
	      dr_inject_get_process_id(data) == getpid());
	configure(data);
	dr_inject_process_inject(data, false, NULL);
	puts(stylet_inject_error(data));
}

static void attach(process_id_t pid)
{
	void *data;
	int count;
	CHECK(dr_inject_prepare_to_attach(pid, NULL, true, &data) == 0 && dr_inject_prepare_to_ptrace(data));
	configure(data);
	CHECK(dr_inject_process_inject(data, false, NULL) && dr_inject_process_run(data));
	CHECK(dr_nudge_pid(pid, 7, 1, 0) == DR_SUCCESS);
	CHECK(dr_nudge_process(dr_inject_get_image_name(data), 7, 2, 0, &count) == DR_SUCCESS && count == 1);
	CHECK(dr_nudge_pid(pid, 8, 1, 0) == DR_FAILURE);
	CHECK(!dr_inject_wait_for_child(data, 1) && dr_inject_process_exit(data, false) == 0);
}

int main(int argc, char **argv)
{
	CHECK(argc > 3);
	root = argv[2];
	client = argv[3];
	if (strcmp(argv[1], "files") == 0) {
		processes();
		clients();
		helpers();
		children();
	} else if (strcmp(argv[1], "exec") == 0) {
		in_place();
	} else {
		attach((process_id_t)strtol(argv[4], NULL, 10));
	}
	return 0;
}
