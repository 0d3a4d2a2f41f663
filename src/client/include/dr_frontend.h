// Helpers for front ends that also build on Windows. Link libdrfrontendlib.a.
//
// A result that does not fit its buffer gives DRFRONT_ERROR_INVALID_SIZE.
#pragma once

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "dr_defines.h"

#define TCHAR char
#define TSTR_FMT "%s"
#define _T(text) text
#define _tmain main
#define _tcslen strlen
#define _tcsstr strstr
#define _tcscmp strcmp
#define _tcsnicmp strncasecmp
#define _tcsncpy strncpy
#define _tcscat_s strcat
#define _tcsrchr strrchr
#define _snprintf snprintf
#define _sntprintf snprintf
#define _ftprintf fprintf
#define _tfopen fopen

typedef enum {
	DRFRONT_SUCCESS,
	DRFRONT_ERROR,
	DRFRONT_ERROR_INVALID_PARAMETER,
	DRFRONT_ERROR_INVALID_SIZE,
	DRFRONT_ERROR_FILE_EXISTS,
	DRFRONT_ERROR_INVALID_PATH,
	DRFRONT_ERROR_ACCESS_DENIED,
	DRFRONT_ERROR_LIB_UNSUPPORTED,
} drfront_status_t;

typedef enum {
	DRFRONT_EXIST = 0,
	DRFRONT_EXEC = 1,
	DRFRONT_WRITE = 2,
	DRFRONT_READ = 4
} drfront_access_mode_t;

DR_API drfront_status_t drfront_access(const char *fname, drfront_access_mode_t mode, bool *ret);
// Finds a file in the working folder, or else an executable in the variable's folders, and resolves links.
// Gives DRFRONT_ERROR if there is none.
DR_API drfront_status_t drfront_searchenv(const char *fname, const char *env_var, char *full_path,
					  size_t full_path_size, bool *ret);
// The same, in PATH.
DR_API drfront_status_t drfront_get_app_full_path(const char *app, char *buf, size_t buflen);
DR_API drfront_status_t drfront_get_absolute_path(const char *src, char *buf, size_t buflen);
DR_API drfront_status_t drfront_get_env_var(const char *name, char *buf, size_t buflen);

// Appends at `*sofar`, which it advances by what fitted; `*len` is the whole text's length.
DR_API drfront_status_t drfront_bufprint(char *buf, size_t bufsz, size_t *sofar, ssize_t *len,
					 const char *fmt, ...) __attribute__((format(printf, 5, 6)));
DR_API void drfront_string_replace_character(char *str, char old_char, char new_char);
DR_API void drfront_string_replace_character_wide(TCHAR *str, TCHAR old_char, TCHAR new_char);

// On Linux these only copy.
DR_API drfront_status_t drfront_tchar_to_char(const TCHAR *wstr, char *buf, size_t buflen);
DR_API drfront_status_t drfront_char_to_tchar(const char *str, TCHAR *wbuf, size_t wbuflen);
DR_API drfront_status_t drfront_tchar_to_char_size_needed(const TCHAR *wstr, size_t *needed);
DR_API drfront_status_t drfront_convert_args(const TCHAR **targv, char ***argv, int argc);
DR_API drfront_status_t drfront_cleanup_args(char **argv, int argc);

// Gives DRFRONT_ERROR for a file that is not ELF.
DR_API drfront_status_t drfront_is_64bit_app(const char *exe, bool *is_64, bool *also_32);
// No Linux program is marked as one.
DR_API drfront_status_t drfront_is_graphical_app(const char *exe, bool *is_graphical);

// Says whether `root` can be written; if not, gives `subdir` under the folder for temporary files.
DR_API drfront_status_t drfront_appdata_logdir(const char *root, const char *subdir, bool *use_root,
					       char *buf, size_t buflen);
DR_API drfront_status_t drfront_create_dir(const char *dir);
DR_API drfront_status_t drfront_remove_dir(const char *dir);
DR_API drfront_status_t drfront_dir_exists(const char *path, bool *is_dir);
DR_API drfront_status_t drfront_dir_try_writable(const char *path, bool *is_writable);

// From 1 on, the cause of a failure to make or remove a folder goes to standard error.
DR_API drfront_status_t drfront_set_verbose(int verbosity);
