// Coverage: which blocks a program has run, and the table of modules that gives their addresses a meaning.
#pragma once

#include "dr_api.h"

typedef enum {
	DRCOVLIB_SUCCESS,
	DRCOVLIB_ERROR,
	DRCOVLIB_ERROR_INVALID_PARAMETER,
	DRCOVLIB_ERROR_INVALID_SETUP,
	DRCOVLIB_ERROR_FEATURE_NOT_AVAILABLE,
	DRCOVLIB_ERROR_NOT_FOUND,
	DRCOVLIB_ERROR_BUF_TOO_SMALL,
} drcovlib_status_t;

typedef enum {
	DRCOVLIB_DUMP_AS_TEXT = 1,
	DRCOVLIB_THREAD_PRIVATE = 2, // gives DRCOVLIB_ERROR_INVALID_SETUP, since threads share the cache
} drcovlib_flags_t;

typedef struct _drcovlib_options_t {
	size_t struct_size;
	drcovlib_flags_t flags;
	const char *logdir;      // NULL for the current folder
	const char *logprefix;   // NULL for "drcov"
	int native_until_thread; // any but 0 gives DRCOVLIB_ERROR_FEATURE_NOT_AVAILABLE
} drcovlib_options_t;

#define DRCOV_VERSION_MODULE_OFFSETS 2
#define DRCOV_VERSION_SEGMENT_OFFSETS 3
#define DRCOV_VERSION DRCOV_VERSION_SEGMENT_OFFSETS
#define DRCOV_ARCH_FLAVOR "-64"
#define DRCOV_FLAVOR "drcov" DRCOV_ARCH_FLAVOR

// A block in the log. One that is in no module has an id of 0xffff, and the low half of its address.
typedef struct _bb_entry_t {
	uint start; // in its segment
	ushort size;
	ushort mod_id; // the segment's
} bb_entry_t;

// These nest. Each process has a log, which is written at the last drcovlib_exit() and before an exec.
DR_API drcovlib_status_t drcovlib_init(drcovlib_options_t *options);
DR_API drcovlib_status_t drcovlib_exit(void);
// For both, `drcontext` must be NULL.
DR_API drcovlib_status_t drcovlib_logfile(void *drcontext, const char **path);
DR_API drcovlib_status_t drcovlib_dump(void *drcontext);

// The table has a row for each segment of each module that was ever loaded.

typedef struct _drmodtrack_info_t {
	size_t struct_size;
	uint containing_index; // of its module's first segment
	app_pc start;
	size_t size;
	char *path;
	void *custom;
	uint index;
	uint64 offset; // in the file
	app_pc preferred_base;
} drmodtrack_info_t;

// These nest. The first must be in dr_client_main().
DR_API drcovlib_status_t drmodtrack_init(void);
DR_API drcovlib_status_t drmodtrack_exit(void);
// The segment's index, and its module's start.
DR_API drcovlib_status_t drmodtrack_lookup(void *drcontext, app_pc pc, uint *index, app_pc *module_start);
DR_API drcovlib_status_t drmodtrack_lookup_segment(void *drcontext, app_pc pc, uint *index,
						   app_pc *segment_start);
DR_API drcovlib_status_t drmodtrack_lookup_pc_from_index(void *drcontext, uint index, app_pc *module_start);
DR_API drcovlib_status_t drmodtrack_dump(file_t file);
// `wrote` counts the final NUL.
DR_API drcovlib_status_t drmodtrack_dump_buf(char *buffer, size_t size, size_t *wrote);

// A column of the client's own, before the path. `print` ends its text with a comma and returns its length,
// or -1 if it does not fit; `parse` returns the place after that comma, or NULL.
DR_API drcovlib_status_t drmodtrack_add_custom_data(void *(*load)(module_data_t *module, int segment),
						    int (*print)(void *data, char *buffer, size_t size),
						    const char *(*parse)(const char *text, void **data),
						    void (*release)(void *data));

// Reads a table from a file, or else from `text`; then `next_line`, if given, gets the place after it.
DR_API drcovlib_status_t drmodtrack_offline_read(file_t file, const char *text, const char **next_line,
						 void **handle, uint *count);
// The path has room for MAXIMUM_PATH bytes, and may be changed.
DR_API drcovlib_status_t drmodtrack_offline_lookup(void *handle, uint index, drmodtrack_info_t *info);
DR_API drcovlib_status_t drmodtrack_offline_write(void *handle, char *buffer, size_t size, size_t *wrote);
DR_API drcovlib_status_t drmodtrack_offline_exit(void *handle);
