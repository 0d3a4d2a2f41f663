// What the files of this folder share.
#pragma once

#include <sys/mman.h>

#include "client/api/state.h"
#include "client/boot/raw.h"
#include "client/host/modules.h"
#include "dr_events.h"
#include "dr_modules.h"
#include "dr_tools.h"

#define require(condition, complaint) ((condition) ? (void)0 : host_misuse("%s: %s", __func__, complaint))

// clients.c

// NULL if there is none.
const struct client *client_with_id(client_id_t id);
// What dr_set_client_name() and its kin were told, to follow a complaint; or "".
const char *clients_signature(void);
void clients_forget(void);

// client_threads.c

// Each ends at its next dr_sleep().
void client_threads_dismiss(void);

// files.c

// Keeps standard output and error open if a client may want them.
void files_keep_streams(void);
// Where messages go.
file_t files_error_stream(void);
void files_after_fork(void);
void files_release_streams(void);

// locks.c

void locks_after_fork(void);

// log.c

// Needs host_lock(). A new file in the folder of logs, whatever the level.
file_t log_create(const char *name, unsigned ordinal, pid_t tid);
void log_thread_end(struct host_thread *thread);
void log_after_fork(void);
void log_close(void);

// memory.c

// DR_MEMPROT_* as PROT_*.
int protection_of(uint prot);
// mmap(), but NULL on a failure.
void *map_pages(void *address, size_t size, uint prot, int flags, int fd, uint64_t offset);

// modules.c

// For dr_free_module_data().
module_data_t *module_described(const struct loaded_module *module);
void module_forget(const struct loaded_module *module);
void module_forget_all(void);

// print.c

// Formatted as dr_printf() does, in `room` if it fits. NULL for a bad format.
struct formatted {
	char *text;
	size_t length;
	char room[512];
};

void format_text(struct formatted *out, const char *format, va_list arguments);
void formatted_free(struct formatted *out);

#define scoped_formatted __attribute__((cleanup(formatted_free))) struct formatted

// static_check.c

// From one to the other, clients that have DR_DISALLOW_UNSAFE_STATIC may not allocate through libc.
void static_check_begin(void);
void static_check_end(void);

// suspended_vectors.c

bool suspended_move_vectors(const struct tracee *tracee, dr_mcontext_t *context, bool is_to_thread);

// symbols.c

bool module_imports_any(const struct loaded_module *module, const char *const names[]);
