// The host: the runtime that C clients live in, inside the program's process.
//
// It is either *private*, with its own loader and C library, or *linked* into a program that calls
// dr_app_setup(), and then shares the program's. Its code runs on each thread's own stack (see
// protocol/thread.h), where the program's signals wait. In a private host, code that may call the C library
// also needs the thread's private %fs: see thread_open(). Whatever the host calls, other than a site's
// actions, has both.
#pragma once

#include "deploy/settings.h"
#include "dr_defines.h"

enum host_stage {
	HOST_ABSENT,     // a program uses the library by itself, to decode for instance
	HOST_SETTING_UP, // the clients' dr_client_main() are running, and no engine is chosen
	HOST_READY,      // between dr_app_setup() or dr_app_stop(), and dr_app_start()
	HOST_RUNNING,
	HOST_ENDING, // exit events are running
};

struct client {
	const struct client_setting *setting;
	void *library; // from dlopen()
	uint64_t start, end;
};

struct host {
	enum host_stage stage;
	bool is_private;
	bool has_run; // the program ran before the host came
	bool was_attached;
	bool is_detaching;
	struct settings settings;      // the options may be changed while it is setting up
	VECTOR(struct client) clients; // by priority
	const char *root;              // of the installation, or NULL
	const char *program_path, *program_name;
	int program_argc; // 0 after an attach
	char **program_argv;
	pid_t pid;
	const struct engine *engine; // NULL while it is setting up
	// The patch engine, which says what can be probed until one is chosen.
	const struct engine *default_engine;
	const struct upcalls *upcalls;
	// Set by the registration of an event that only the code cache has: the name of that function.
	const char *wants_cache;
	void (*before_end)(int status); // or NULL; see host_spare_process()
	const struct agent_calls *agent;
	const struct agent_header *agent_image;
	uint64_t idle_gs;
	bool is_confined; // the program has installed a seccomp filter
	pid_t ptracer;    // see thread_ptracer()
	char *settings_text, *config_folder;
	// What dr_set_client_name() and its kin were told, to follow a complaint.
	struct client_signature {
		char name[128], version[64], report_to[256];
	} signature;
};

extern __attribute__((visibility("hidden"))) struct host host;

// The masks are -stderr_mask's.
enum severity { SEVERITY_INFORMATION = 1, SEVERITY_WARNING = 2, SEVERITY_ERROR = 4, SEVERITY_CRITICAL = 8 };

// One line for standard error and the log, as the options say. It waits if -msgbox_mask asks for that.
void host_tell(enum severity severity, const char *format, ...) __attribute__((format(printf, 2, 3)));
// A client is about to end the process. If it is just starting in one that was running, this does not return,
// and only that attach fails.
void host_spare_process(int status);
// Ends the process, with no exit events.
__attribute__((noreturn)) void host_abort(int status);
// A client has misused the function that the message names: says so, and aborts with status 125.
__attribute__((noreturn, format(printf, 1, 2))) void host_misuse(const char *format, ...);

#define require(condition, complaint) ((condition) ? (void)0 : host_misuse("%s: %s", __func__, complaint))

// Whether the program's seccomp filters let this system call through.
bool host_may_call(int64_t number);

// What -stack_size asks for, and room for the host's own work.
uint64_t host_stack_bytes(void);

// Also without a host.
const char *host_program_name(void);

// The client in whose library the address lies, or NULL.
const struct client *client_holding(uint64_t address);
