// A front end of one's own, in place of drrun: runs a program with a client, for a limited time.
// Its arguments are ROOT -ops RUNTIME-OPTIONS CLIENT [ARGUMENT...] -- PROGRAM [ARGUMENT...].
//
//   $ root=$PWD/build/dynamorio
//   $ libraries="-L$root/lib64 -ldrinjectlib -ldrconfiglib -ldrfrontendlib"
//   $ cc -DLINUX -DX86_64 -I$root/include examples/front_end.c $libraries -o front_end
//   $ ./front_end $root -ops '' $root/samples/bin64/libcount_calls.so libc.so.6 mkdir -- mkdir one
//   mkdir: 1 calls
//
// With these lines in a tool file, `drrun -t NAME [CLIENT-ARGUMENT...] -- PROGRAM` gives it those arguments:
//
// FRONTEND_ABS=/path/to/front_end
// TOOL_OP_DR_PATH
// TOOL_OP_DR_BUNDLE=-ops
// CLIENT_ABS=/path/to/libclient.so
#include <stdlib.h>

#include "dr_config.h"
#include "dr_frontend.h"
#include "dr_inject.h"

enum { TIME_LIMIT_MS = 60 * 1000 };

static void check(bool succeeded, const char *problem)
{
	if (!succeeded) {
		fprintf(stderr, "front_end: %s\n", problem);
		exit(1);
	}
}

int main(int argc, const char **argv)
{
	const char *usage =
		"usage: front_end ROOT -ops RUNTIME-OPTIONS CLIENT [ARGUMENT...] -- PROGRAM [ARGUMENT...]";
	check(argc > 6 && strcmp(argv[2], "-ops") == 0, usage);
	const char *root = argv[1], *runtime_options = argv[3], *client = argv[4];

	char options[DR_MAX_OPTIONS_LENGTH] = "";
	size_t used = 0;
	ssize_t length;
	int i = 5;
	for (; i < argc && strcmp(argv[i], "--") != 0; i++)
		check(drfront_bufprint(options, sizeof(options), &used, &length, "\"%s\" ", argv[i]) ==
			      DRFRONT_SUCCESS,
		      "the client's arguments are too long");
	check(i + 1 < argc, usage);
	const char **command = argv + i + 1;

	char program[MAXIMUM_PATH];
	check(drfront_get_app_full_path(*command, program, sizeof(program)) == DRFRONT_SUCCESS,
	      "cannot find the program");

	// The child waits, so that its pid can name a configuration for this one run.
	void *child;
	int cause = dr_inject_process_create(program, command, &child);
	check(cause == 0, stylet_inject_error(child));
	const char *name = dr_inject_get_image_name(child);
	process_id_t pid = dr_inject_get_process_id(child);
	bool is_registered = dr_register_process(name, pid, false, root, DR_MODE_CODE_MANIPULATION, false,
						 DR_PLATFORM_DEFAULT, runtime_options) == DR_SUCCESS &&
			     dr_register_client(name, pid, false, DR_PLATFORM_DEFAULT, 0, 0, client,
						options) == DR_SUCCESS;
	if (!is_registered) {
		fprintf(stderr, "front_end: %s\n", stylet_config_error());
		dr_unregister_process(name, pid, false, DR_PLATFORM_DEFAULT);
		return 1;
	}

	bool has_started = dr_inject_process_inject(child, false, NULL) && dr_inject_process_run(child);
	check(has_started, stylet_inject_error(child));
	bool has_ended = dr_inject_wait_for_child(child, TIME_LIMIT_MS);
	return dr_inject_process_exit(child, !has_ended);
}
