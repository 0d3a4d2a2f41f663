// Starts programs with clients inside, for front ends. Link libdrinjectlib.a.
//
// The order is: one of the first three calls; registration of the pid (dr_config.h); inject; run; wait; exit.
#pragma once

#include "dr_config.h"

#ifndef ERROR_IMAGE_MACHINE_TYPE_MISMATCH_EXE
#define ERROR_IMAGE_MACHINE_TYPE_MISMATCH_EXE 720L
#endif
#define WARN_IMAGE_MACHINE_TYPE_MISMATCH_EXE ERROR_IMAGE_MACHINE_TYPE_MISMATCH_EXE

// These three return 0, an errno, or the warning above for a 32-bit program, which can be run but not
// injected. Whatever they return, dr_inject_process_exit() frees `*data`. `app_cmdline` must last until then.

// Forks a child, which waits before its exec.
DR_API int dr_inject_process_create(const char *app_name, const char **app_cmdline, void **data);
// The program will replace the caller: a successful inject or run does not return.
DR_API int dr_inject_prepare_to_exec(const char *app_name, const char **app_cmdline, void **data);
// An attach neither waits for a system call nor makes it fail, whatever `wait_syscall` says.
DR_API int dr_inject_prepare_to_attach(process_id_t pid, const char *app_name, bool wait_syscall,
				       void **data);

// Every injection uses ptrace. As in DynamoRIO, this fails after dr_inject_prepare_to_exec().
DR_API bool dr_inject_prepare_to_ptrace(void *data);
// Gives a created child a process group, all of which dr_inject_process_exit() kills.
DR_API bool dr_inject_prepare_new_process_group(void *data);

// Reads the program's configuration, and fails if it has none or a client is missing. `library_path` is a
// ROOT/lib64/release/libdynamorio.so, or NULL for the registered one. `force_injection` is for Windows.
DR_API bool dr_inject_process_inject(void *data, bool force_injection, const char *library_path);
// Without an inject before it, the program runs natively.
DR_API bool dr_inject_process_run(void *data);
// False if the time passes first; 0 is no limit.
DR_API bool dr_inject_wait_for_child(void *data, uint64 timeout_millis);
// The program's exit status, or 128 + N for signal N; 0 after an attach, or if it is left running; -1 if it
// never ran.
DR_API int dr_inject_process_exit(void *data, bool terminate);

// The program's base name.
DR_API char *dr_inject_get_image_name(void *data);
DR_API process_id_t dr_inject_get_process_id(void *data);

// Stylet's own: why the last call failed.
DR_API const char *stylet_inject_error(void *data);
