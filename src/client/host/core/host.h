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
	// Set by the registration of an event that only the code cache has: the name of that function.
	const char *wants_cache;
	const struct agent_calls *agent;
	const struct agent_header *agent_image;
	uint64_t idle_gs;
	bool is_confined; // the program has installed a seccomp filter
	char *settings_text, *config_folder;
};

extern __attribute__((visibility("hidden"))) struct host host;

// The masks are -stderr_mask's.
enum severity { SEVERITY_INFORMATION = 1, SEVERITY_WARNING = 2, SEVERITY_ERROR = 4, SEVERITY_CRITICAL = 8 };

// One line for standard error and the log, as the options say. It waits if -msgbox_mask asks for that.
void host_tell(enum severity severity, const char *format, ...) __attribute__((format(printf, 2, 3)));
// A client has misused the function that the message names: says so, and ends the process with status 125.
__attribute__((noreturn, format(printf, 1, 2))) void host_misuse(const char *format, ...);

// Runs the exit events, flushes the clients' streams, and ends the process.
__attribute__((noreturn)) void host_exit_process(int status);
// Runs the calling thread's exit event and ends it as if it had made that system call.
__attribute__((noreturn)) void host_exit_thread(int status);

// Runs `work` and says whether it came back. A fault in it, at any depth, ends it; but on a thread with no
// block, whose signals the agent does not see, a fault is the program's.
bool host_try(void (*work)(void *user), void *user);
// Either address may be bad. Returns how many bytes were copied.
size_t host_safe_copy(void *to, const void *from, size_t size);
// Writes to memory whatever its protection.
bool host_write_code(uint64_t address, const void *bytes, size_t size);

// Whether the program's seccomp filters let this system call through.
bool host_may_call(int64_t number);
// One of the dr_app_ routines, which must run natively and then go back by the engine's `enter`.
bool host_is_app_call(uint64_t address);

// A nudge event needs this: starts the thread that takes nudges, if it is not yet there.
void nudges_listen(void);
// Queues a nudge for this process.
bool nudges_send_own(client_id_t client, uint64_t argument);
