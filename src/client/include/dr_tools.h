// Services for clients: options, memory, locks, files, printing and threads. A misuse ends the process with a
// message that names the call.
#pragma once

#include "dr_defines.h"

// The runtime

// For a program that uses this library by itself. Returns GLOBAL_DCONTEXT.
DR_API void *dr_standalone_init(void);
DR_API void dr_standalone_exit(void);
DR_API bool dr_running_under_dynamorio(void);
DR_API bool dr_using_all_private_caches(void);
DR_API bool dr_get_stats(dr_stats_t *drstats);

// These two run no exit event. The first gives status 255.
DR_API __attribute__((noreturn)) void dr_abort(void);
DR_API __attribute__((noreturn)) void dr_abort_with_code(int exit_code);
DR_API __attribute__((noreturn)) void dr_exit_process(int exit_code);
// Undoes DR_EXIT_MULTI_THREAD.
DR_API void dr_request_synchronized_exit(void);

// A failure ends the process as a misuse does, unless -ignore_assert_list names its FILE:LINE.
#define DR_ASSERT_MSG(x, msg) ((x) ? (void)0 : dr_assert_failed(__FILE__, __LINE__, #x, msg))
#define DR_ASSERT(x) DR_ASSERT_MSG(x, "")
DR_API void dr_assert_failed(const char *file, int line, const char *condition, const char *msg);

// Clients and options

// The client's arguments as one string, and as dr_client_main() got them.
DR_API const char *dr_get_options(client_id_t client_id);
DR_API bool dr_get_option_array(client_id_t client_id, int *argc, const char ***argv);
DR_API const char *dr_get_client_path(client_id_t client_id);
DR_API byte *dr_get_client_base(client_id_t client_id);
// For messages about a misuse.
DR_API bool dr_set_client_name(const char *name, const char *report_URL);
DR_API bool dr_set_client_version_string(const char *version);
// A runtime option, named without its dash. False if there is none of that kind.
DR_API bool dr_get_string_option(const char *option_name, char *buf, size_t len);
DR_API bool dr_get_integer_option(const char *option_name, uint64 *val);

// Time and chance

// In UTC. January is 1 and Sunday is 0.
typedef struct {
	uint year, month, day_of_week, day, hour, minute, second, milliseconds;
} dr_time_t;

DR_API void dr_get_time(dr_time_t *time);
// Since the start of 1601.
DR_API uint64 dr_get_milliseconds(void);
DR_API uint64 dr_get_microseconds(void);
// Below `max`. The seed is the generator's whole state, and differs between runs unless it is set.
DR_API uint dr_get_random_value(uint max);
DR_API void dr_set_random_seed(uint seed);
DR_API uint dr_get_random_seed(void);

// Memory

// Not zeroed, and never NULL.
DR_API void *dr_global_alloc(size_t size);
DR_API void dr_global_free(void *mem, size_t size);
DR_API void *dr_thread_alloc(void *drcontext, size_t size);
DR_API void dr_thread_free(void *drcontext, void *mem, size_t size);
// Zeroed pages with DR_MEMPROT_* rights, within 32 bits' reach of the clients; or NULL.
DR_API void *dr_nonheap_alloc(size_t size, uint prot);
DR_API void dr_nonheap_free(void *mem, size_t size);
// The same anywhere, or exactly at `addr` if that is given and free.
DR_API void *dr_raw_mem_alloc(size_t size, uint prot, void *addr);
DR_API bool dr_raw_mem_free(void *addr, size_t size);
// As the system call: a failure is a negative errno.
DR_API void *dr_raw_mremap(void *old_address, size_t old_size, size_t new_size, int flags, void *new_address);

typedef enum {
	DR_ALLOC_NON_HEAP = 0x01, // whole pages, with `prot`; the last three need it
	DR_ALLOC_THREAD_PRIVATE = 0x02,
	DR_ALLOC_CACHE_REACHABLE = 0x04,
	DR_ALLOC_FIXED_LOCATION = 0x08,
	DR_ALLOC_LOW_2GB = 0x10,
	DR_ALLOC_NON_DR = 0x20,
} dr_alloc_flags_t;

DR_API void *dr_custom_alloc(void *drcontext, dr_alloc_flags_t flags, size_t size, uint prot, void *addr);
DR_API bool dr_custom_free(void *drcontext, dr_alloc_flags_t flags, void *addr, size_t size);

// The runtime's heap under the names that `ld --wrap` gives to malloc() and its kin.
DR_API void *__wrap_malloc(size_t size);
DR_API void *__wrap_realloc(void *mem, size_t size);
DR_API void *__wrap_calloc(size_t nmemb, size_t size);
DR_API void __wrap_free(void *mem);
DR_API char *__wrap_strdup(const char *str);

// Locks. In the child of a fork, those that other threads held are free.

DR_API void *dr_mutex_create(void);
DR_API void dr_mutex_destroy(void *mutex);
DR_API void dr_mutex_lock(void *mutex);
DR_API void dr_mutex_unlock(void *mutex);
DR_API bool dr_mutex_trylock(void *mutex);
DR_API bool dr_mutex_self_owns(void *mutex);

DR_API void *dr_recurlock_create(void);
DR_API void dr_recurlock_destroy(void *reclock);
DR_API void dr_recurlock_lock(void *reclock);
DR_API void dr_recurlock_unlock(void *reclock);
DR_API bool dr_recurlock_trylock(void *reclock);
DR_API bool dr_recurlock_self_owns(void *reclock);

DR_API void *dr_rwlock_create(void);
DR_API void dr_rwlock_destroy(void *rwlock);
DR_API void dr_rwlock_read_lock(void *rwlock);
DR_API void dr_rwlock_read_unlock(void *rwlock);
DR_API void dr_rwlock_write_lock(void *rwlock);
DR_API void dr_rwlock_write_unlock(void *rwlock);
DR_API bool dr_rwlock_write_trylock(void *rwlock);
DR_API bool dr_rwlock_self_owns_write_lock(void *rwlock);

// They allow the lock to be held while the program runs, as all locks here may be.
DR_API bool dr_mutex_mark_as_app(void *mutex);
DR_API bool dr_recurlock_mark_as_app(void *reclock);
DR_API bool dr_rwlock_mark_as_app(void *rwlock);

// A signal lets one wait through, now or later.
DR_API void *dr_event_create(void);
DR_API bool dr_event_destroy(void *event);
DR_API bool dr_event_wait(void *event);
DR_API bool dr_event_signal(void *event);
DR_API bool dr_event_reset(void *event);

DR_API int dr_atomic_add32_return_sum(volatile int *dest, int val);
DR_API int64 dr_atomic_add64_return_sum(volatile int64 *dest, int64 val);
DR_API int dr_atomic_load32(volatile int *src);
DR_API int64 dr_atomic_load64(volatile int64 *src);
DR_API void dr_atomic_store32(volatile int *dest, int val);
DR_API void dr_atomic_store64(volatile int64 *dest, int64 val);

// Files. Their descriptors lie above those that the program gets, and close at an exec.

#define DR_FILE_READ 0x01
// At most one of these three, which also allow reading.
#define DR_FILE_WRITE_REQUIRE_NEW 0x02
#define DR_FILE_WRITE_APPEND 0x04
#define DR_FILE_WRITE_OVERWRITE 0x08
#define DR_FILE_ALLOW_LARGE 0x10 // always so
#define DR_FILE_CLOSE_ON_FORK 0x20
#define DR_FILE_WRITE_ONLY 0x40

#define DR_SEEK_SET 0
#define DR_SEEK_CUR 1
#define DR_SEEK_END 2

// INVALID_FILE on a failure.
DR_API file_t dr_open_file(const char *fname, uint mode_flags);
DR_API file_t dr_dup_file_handle(file_t f);
DR_API void dr_close_file(file_t f);
// Negative on a failure. Nothing is buffered.
DR_API ssize_t dr_write_file(file_t f, const void *buf, size_t count);
DR_API ssize_t dr_read_file(file_t f, void *buf, size_t count);
DR_API void dr_flush_file(file_t f);
DR_API bool dr_file_seek(file_t f, int64 offset, int origin);
DR_API int64 dr_file_tell(file_t f);
DR_API bool dr_file_size(file_t fd, uint64 *size);
DR_API bool dr_file_exists(const char *fname);
DR_API bool dr_rename_file(const char *src, const char *dst, bool replace);
DR_API bool dr_delete_file(const char *filename);
DR_API bool dr_directory_exists(const char *fname);
// False if it exists already.
DR_API bool dr_create_dir(const char *fname);
DR_API bool dr_delete_dir(const char *fname);
DR_API bool dr_get_current_directory(char *buf, size_t bufsz);

enum { DR_MAP_PRIVATE = 1, DR_MAP_FIXED = 2, DR_MAP_CACHE_REACHABLE = 8 };

// NULL on a failure. `addr` is a hint, or with DR_MAP_FIXED replaces what is there.
DR_API void *dr_map_file(file_t f, size_t *size, uint64 offs, app_pc addr, uint prot, uint flags);
DR_API bool dr_unmap_file(void *map, size_t size);

// Printing. Formats are printf()'s, but %p is 0x and sixteen digits.

// The last two stay open when the program closes or redirects its own.
#define STDIN (dr_get_stdin_file())
#define STDOUT (dr_get_stdout_file())
#define STDERR (dr_get_stderr_file())
DR_API file_t dr_get_stdin_file(void);
DR_API file_t dr_get_stdout_file(void);
DR_API file_t dr_get_stderr_file(void);

// Each makes one write, of any length.
DR_API void dr_printf(const char *fmt, ...);
DR_API ssize_t dr_fprintf(file_t f, const char *fmt, ...);
DR_API ssize_t dr_vfprintf(file_t f, const char *fmt, va_list ap);
// Unlike snprintf(), these add a NUL only if there is room for it, and give -1 if the text was cut.
DR_API int dr_snprintf(char *buf, size_t max, const char *fmt, ...);
DR_API int dr_vsnprintf(char *buf, size_t max, const char *fmt, va_list ap);
// Returns how many values it stored.
DR_API int dr_sscanf(const char *str, const char *fmt, ...);
// Copies the next word, or text in quotes, and returns where to go on; NULL if there is none.
DR_API const char *dr_get_token(const char *str, char *buf, size_t buflen);

// Prints a line to standard error.
DR_API void dr_messagebox(const char *fmt, ...);
// Whether -stderr_mask lets any message through.
DR_API bool dr_is_notify_on(void);

// Writes if -logmask has a bit of `mask` and -loglevel reaches `level`: to the thread's log, or with NULL to
// the process's.
DR_API void dr_log(void *drcontext, uint mask, uint level, const char *fmt, ...);
// INVALID_FILE without -loglevel.
DR_API file_t dr_get_logfile(void *drcontext);

#define DR_LOG_NONE 0
#define DR_LOG_STATS 0x000001
#define DR_LOG_TOP 0x000002
#define DR_LOG_THREADS 0x000004
#define DR_LOG_SYSCALLS 0x000008
#define DR_LOG_ASYNCH 0x000010
#define DR_LOG_INTERP 0x000020
#define DR_LOG_EMIT 0x000040
#define DR_LOG_LINKS 0x000080
#define DR_LOG_CACHE 0x000100
#define DR_LOG_FRAGMENT 0x000200
#define DR_LOG_DISPATCH 0x000400
#define DR_LOG_MONITOR 0x000800
#define DR_LOG_HEAP 0x001000
#define DR_LOG_VMAREAS 0x002000
#define DR_LOG_SYNCH 0x004000
#define DR_LOG_MEMSTATS 0x008000
#define DR_LOG_OPTS 0x010000
#define DR_LOG_SIDELINE 0x020000
#define DR_LOG_SYMBOLS 0x040000
#define DR_LOG_RCT 0x080000
#define DR_LOG_NT 0x100000
#define DR_LOG_HOT_PATCHING 0x200000
#define DR_LOG_HTABLE 0x400000
#define DR_LOG_MODULEDB 0x800000
#define DR_LOG_ALL 0xffffff

#ifdef DR_LOG_DEFINE_COMPATIBILITY
#define LOG_STATS DR_LOG_STATS
#define LOG_TOP DR_LOG_TOP
#define LOG_THREADS DR_LOG_THREADS
#define LOG_SYSCALLS DR_LOG_SYSCALLS
#define LOG_ASYNCH DR_LOG_ASYNCH
#define LOG_INTERP DR_LOG_INTERP
#define LOG_EMIT DR_LOG_EMIT
#define LOG_LINKS DR_LOG_LINKS
#define LOG_CACHE DR_LOG_CACHE
#define LOG_FRAGMENT DR_LOG_FRAGMENT
#define LOG_DISPATCH DR_LOG_DISPATCH
#define LOG_MONITOR DR_LOG_MONITOR
#define LOG_HEAP DR_LOG_HEAP
#define LOG_VMAREAS DR_LOG_VMAREAS
#define LOG_SYNCH DR_LOG_SYNCH
#define LOG_MEMSTATS DR_LOG_MEMSTATS
#define LOG_OPTS DR_LOG_OPTS
#define LOG_SIDELINE DR_LOG_SIDELINE
#define LOG_SYMBOLS DR_LOG_SYMBOLS
#define LOG_RCT DR_LOG_RCT
#define LOG_NT DR_LOG_NT
#define LOG_HOT_PATCHING DR_LOG_HOT_PATCHING
#define LOG_HTABLE DR_LOG_HTABLE
#define LOG_MODULEDB DR_LOG_MODULEDB
#define LOG_NONE DR_LOG_NONE
#define LOG_ALL DR_LOG_ALL
#endif

// Threads

DR_API void *dr_get_current_drcontext(void);
DR_API thread_id_t dr_get_thread_id(void *drcontext);
// One pointer for each thread, which all clients share. drmgr has more.
DR_API void *dr_get_tls_field(void *drcontext);
DR_API void dr_set_tls_field(void *drcontext, void *value);

// Zeroed pointer-sized slots in each thread, at `offset` from the base of a segment register. `alignment` is
// in bytes, or 0.
DR_API bool dr_raw_tls_calloc(reg_id_t *tls_register, uint *offset, uint num_slots, uint alignment);
DR_API bool dr_raw_tls_cfree(uint offset, uint num_slots);
DR_API void *dr_get_dr_segment_base(reg_id_t tls_register);

// The program's registers, as far as `context->flags` say, from a callback at a place in the program.
// Otherwise false. `size` and `flags` must be set first. Setting leaves `pc` alone.
DR_API bool dr_get_mcontext(void *drcontext, dr_mcontext_t *context);
DR_API bool dr_set_mcontext(void *drcontext, dr_mcontext_t *context);
DR_API bool dr_mcontext_xmm_fields_valid(void);
DR_API bool dr_mcontext_zmm_fields_valid(void);

// It begins once all clients have been started, gets no events and no signals, and does not keep the process
// alive. After a detach it ends at its next dr_sleep().
DR_API bool dr_create_client_thread(void (*func)(void *param), void *arg);
// Such a thread is never suspended, so only false is granted.
DR_API bool dr_client_thread_set_suspendable(bool suspendable);
DR_API void dr_sleep(int time_ms);
DR_API void dr_thread_yield(void);

typedef enum { DR_SUSPEND_NATIVE = 1 } dr_suspend_flags_t;

// Stops the program's other threads outside any callback. dr_get_mcontext() and dr_set_mcontext() then work
// on them. Resuming frees the array. `num_unsuspended` may be NULL.
DR_API bool dr_suspend_all_other_threads(void ***drcontexts, uint *num_suspended, uint *num_unsuspended);
DR_API bool dr_suspend_all_other_threads_ex(void ***drcontexts, uint *num_suspended, uint *num_unsuspended,
					    dr_suspend_flags_t flags);
DR_API bool dr_resume_all_other_threads(void **drcontexts, uint num_suspended);
