// Configuration files and nudges, for front ends. Link libdrconfiglib.a.
//
// Most calls begin by naming a file: the program's base name; a pid for a single run, or 0 for a lasting
// file; whether it is in /etc/dynamorio and not the user's folder; and the platform, which must not be
// 32-bit. A buffer for a path holds MAXIMUM_PATH bytes, and one for options DR_MAX_OPTIONS_LENGTH. Outputs
// may be NULL.
#pragma once

#include "dr_defines.h"

#define DR_MAX_OPTIONS_LENGTH 2048

typedef enum {
	DR_MODE_NONE,
	DR_MODE_CODE_MANIPULATION, // the engine that the clients need
	DR_MODE_PROBE,             // the patch engine
	DR_MODE_MEMORY_FIREWALL,   // refused
	DR_MODE_DO_NOT_RUN,        // children are not followed into the program
} dr_operation_mode_t;

typedef enum {
	DR_SUCCESS,
	DR_PROC_REG_EXISTS,
	DR_PROC_REG_INVALID,
	DR_PRIORITY_INVALID,
	DR_ID_CONFLICTING,
	DR_ID_INVALID,
	DR_FAILURE,
	DR_NUDGE_PID_NOT_INJECTED,
	DR_NUDGE_TIMEOUT,
	DR_CONFIG_STRING_TOO_LONG,
	DR_CONFIG_FILE_WRITE_FAILED,
	DR_NUDGE_PID_NOT_FOUND,
	DR_CONFIG_OPTIONS_INVALID,
	DR_CONFIG_DIR_NOT_FOUND,
	DR_CONFIG_INVALID_PARAMETER,
	DR_CONFIG_CLIENT_NOT_FOUND,
} dr_config_status_t;

typedef enum { DR_PLATFORM_DEFAULT, DR_PLATFORM_32BIT, DR_PLATFORM_64BIT, DR_PLATFORM_NONE } dr_platform_t;

typedef struct _dr_config_client_t {
	size_t struct_size;
	client_id_t id;
	size_t priority; // its place among the clients, from 0
	char *path;
	char *options;
	bool is_alt_bitwidth; // a 32-bit client: stored, and never loaded
} dr_config_client_t;

static inline const char *dr_config_status_code_to_string(dr_config_status_t code)
{
	static const char *const texts[] = {
		"success",
		"the program is registered already",
		"the program is not registered, or its file is refused",
		"the priority is beyond the last client",
		"another client has that id",
		"no client has that id",
		"failure",
		"the process runs no client",
		"the nudge did not finish in time",
		"a path or the options are too long",
		"the configuration file cannot be written",
		"there is no such process",
		"the options are wrong",
		"there is no safe folder for configuration files",
		"an argument is wrong",
		"there is no such client",
	};
	return (size_t)code < sizeof(texts) / sizeof(texts[0]) ? texts[code] : "unknown status";
}

// A file for a single run replaces an older one; a lasting one must be unregistered first.
DR_API dr_config_status_t dr_register_process(const char *process_name, process_id_t pid, bool global,
					      const char *dr_root_dir, dr_operation_mode_t dr_mode,
					      bool debug, dr_platform_t dr_platform, const char *dr_options);
DR_API dr_config_status_t dr_unregister_process(const char *process_name, process_id_t pid, bool global,
						dr_platform_t dr_platform);
// Either path may be NULL, to leave it.
DR_API dr_config_status_t dr_register_inject_paths(const char *process_name, process_id_t pid, bool global,
						   dr_platform_t dr_platform, const char *dr_lib_path,
						   const char *dr_alt_lib_path);
DR_API bool dr_process_is_registered(const char *process_name, process_id_t pid, bool global,
				     dr_platform_t dr_platform, char *dr_root_dir,
				     dr_operation_mode_t *dr_mode, bool *debug, char *dr_options);

// The clients from that priority on move down by one.
DR_API dr_config_status_t dr_register_client(const char *process_name, process_id_t pid, bool global,
					     dr_platform_t dr_platform, client_id_t client_id,
					     size_t client_pri, const char *client_path,
					     const char *client_options);
DR_API dr_config_status_t dr_register_client_ex(const char *process_name, process_id_t pid, bool global,
						dr_platform_t dr_platform, dr_config_client_t *client);
// Removes both widths.
DR_API dr_config_status_t dr_unregister_client(const char *process_name, process_id_t pid, bool global,
					       dr_platform_t dr_platform, client_id_t client_id);
DR_API size_t dr_num_registered_clients(const char *process_name, process_id_t pid, bool global,
					dr_platform_t dr_platform);
DR_API dr_config_status_t dr_get_client_info(const char *process_name, process_id_t pid, bool global,
					     dr_platform_t dr_platform, client_id_t client_id,
					     size_t *client_pri, char *client_path, char *client_options);
// The caller sets the size, the id and the width, and points `path` and `options` at buffers.
DR_API dr_config_status_t dr_get_client_info_ex(const char *process_name, process_id_t pid, bool global,
						dr_platform_t dr_platform, dr_config_client_t *client);

// Goes through the clients by priority, the 32-bit ones last.
typedef struct _dr_client_iterator_t dr_client_iterator_t;

DR_API dr_client_iterator_t *dr_client_iterator_start(const char *process_name, process_id_t pid, bool global,
						      dr_platform_t dr_platform);
DR_API bool dr_client_iterator_hasnext(dr_client_iterator_t *iter);
DR_API void dr_client_iterator_next(dr_client_iterator_t *iter, client_id_t *client_id, size_t *client_pri,
				    char *client_path, char *client_options);
DR_API dr_config_status_t dr_client_iterator_next_ex(dr_client_iterator_t *iter, dr_config_client_t *client);
DR_API void dr_client_iterator_stop(dr_client_iterator_t *iter);

// These wait until the client's nudge event has run, in each process for at most `timeout_ms`; 0 is no limit.
DR_API dr_config_status_t dr_nudge_pid(process_id_t process_id, client_id_t client_id, uint64 arg,
				       uint timeout_ms);
DR_API dr_config_status_t dr_nudge_process(const char *process_name, client_id_t client_id, uint64 arg,
					   uint timeout_ms, int *nudge_count);
DR_API dr_config_status_t dr_nudge_all(client_id_t client_id, uint64 arg, uint timeout_ms, int *nudge_count);

// With `alternative_local`, a user who has no home to write in gets a temporary folder, and
// DYNAMORIO_CONFIGDIR is set for it.
DR_API dr_config_status_t dr_get_config_dir(bool global, bool alternative_local, char *config_dir,
					    size_t config_dir_sz);

// Stylet's own: why this thread's last call of this library failed, with the file and line if there is one.
DR_API const char *stylet_config_error(void);
