// What the files of this folder offer to each other and to the folders above, beyond the public interface.
#pragma once

#include <sys/mman.h>

#include "client/api/state.h"
#include "client/boot/raw.h"
#include "client/host/modules.h"
#include "dr_events.h"
#include "dr_modules.h"
#include "dr_tools.h"

// clients.c

// NULL if there is none.
const struct client *client_with_id(client_id_t id);

// client_threads.c

// Each ends at its next dr_sleep().
void client_threads_dismiss(void);

// files.c

// Keeps standard output and error open if a client may want them.
void files_keep_streams(void);

// locks.c

void locks_after_fork(void);
// See `locks_abandoned` in client/host/upcalls.h.
void locks_abandon(struct host_thread *thread, bool is_only_of_hit);

// memory.c

// mmap(), but NULL on a failure.
void *map_pages(void *address, size_t size, uint prot, int flags, int fd, uint64_t offset);

// modules.c

// For dr_free_module_data().
module_data_t *module_described(const struct loaded_module *module);
void module_forget(const struct loaded_module *module);
void module_forget_all(void);

// static_check.c

// From one to the other, clients that have DR_DISALLOW_UNSAFE_STATIC may not allocate through libc.
void static_check_begin(void);
void static_check_end(void);

// suspended_vectors.c

bool suspended_move_vectors(const struct tracee *tracee, dr_mcontext_t *context, bool is_to_thread);

// symbols.c

bool module_imports_any(const struct loaded_module *module, const char *const names[]);
