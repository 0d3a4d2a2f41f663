#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/scoped.h"
#include "deploy/paths.h"
#include "dr_frontend.h"
#include "process/launch.h"

static int verbosity_level;

static drfront_status_t give_text(const char *text, char *buffer, size_t size)
{
	if (!text || !buffer)
		return DRFRONT_ERROR_INVALID_PARAMETER;
	return (size_t)snprintf(buffer, size, "%s", text) < size ? DRFRONT_SUCCESS
								 : DRFRONT_ERROR_INVALID_SIZE;
}

drfront_status_t drfront_access(const char *fname, drfront_access_mode_t mode, bool *ret)
{
	if (!fname || !ret)
		return DRFRONT_ERROR_INVALID_PARAMETER;
	*ret = faccessat(AT_FDCWD, fname, (int)mode, AT_EACCESS) == 0;
	return *ret || errno == EACCES || errno == ENOENT || errno == ENOTDIR || errno == EROFS
		       ? DRFRONT_SUCCESS
		       : DRFRONT_ERROR;
}

drfront_status_t drfront_searchenv(const char *fname, const char *env_var, char *full_path,
				   size_t full_path_size, bool *ret)
{
	if (!fname || !env_var || !full_path || !ret)
		return DRFRONT_ERROR_INVALID_PARAMETER;
	struct stat file;
	struct error ignored;
	const char *folders = getenv(env_var);
	bool is_here = stat(fname, &file) == 0 && !S_ISDIR(file.st_mode);
	scoped_memory char *found = is_here   ? text_copy(fname)
				    : folders ? find_program_in(fname, folders, &ignored)
					      : NULL;
	scoped_memory char *real = found ? realpath(found, NULL) : NULL;
	*ret = real != NULL;
	drfront_status_t status = give_text(real ?: "", full_path, full_path_size);
	return real ? status : DRFRONT_ERROR;
}

drfront_status_t drfront_get_app_full_path(const char *app, char *buf, size_t buflen)
{
	bool is_found;
	return drfront_searchenv(app, "PATH", buf, buflen, &is_found);
}

drfront_status_t drfront_get_absolute_path(const char *src, char *buf, size_t buflen)
{
	scoped_memory char *path = src ? path_absolute(src) : NULL;
	return give_text(path, buf, buflen);
}

drfront_status_t drfront_get_env_var(const char *name, char *buf, size_t buflen)
{
	return give_text(name ? getenv(name) : NULL, buf, buflen);
}

drfront_status_t drfront_bufprint(char *buf, size_t bufsz, size_t *sofar, ssize_t *len, const char *fmt, ...)
{
	if (!buf || !sofar || !len || !fmt)
		return DRFRONT_ERROR_INVALID_PARAMETER;
	if (*sofar >= bufsz)
		return DRFRONT_ERROR_INVALID_SIZE;
	va_list arguments;
	va_start(arguments, fmt);
	size_t room = bufsz - *sofar;
	*len = vsnprintf(buf + *sofar, room, fmt, arguments);
	va_end(arguments);
	if (*len < 0)
		return DRFRONT_ERROR;
	bool fits = (size_t)*len < room;
	*sofar += fits ? (size_t)*len : room - 1;
	return fits ? DRFRONT_SUCCESS : DRFRONT_ERROR_INVALID_SIZE;
}

void drfront_string_replace_character(char *str, char old_char, char new_char)
{
	for (; *str; str++)
		if (*str == old_char)
			*str = new_char;
}

void drfront_string_replace_character_wide(TCHAR *str, TCHAR old_char, TCHAR new_char)
{
	drfront_string_replace_character(str, old_char, new_char);
}

drfront_status_t drfront_tchar_to_char(const TCHAR *wstr, char *buf, size_t buflen)
{
	return give_text(wstr, buf, buflen);
}

drfront_status_t drfront_char_to_tchar(const char *str, TCHAR *wbuf, size_t wbuflen)
{
	return give_text(str, wbuf, wbuflen);
}

drfront_status_t drfront_tchar_to_char_size_needed(const TCHAR *wstr, size_t *needed)
{
	if (!wstr || !needed)
		return DRFRONT_ERROR_INVALID_PARAMETER;
	*needed = strlen(wstr) + 1;
	return DRFRONT_SUCCESS;
}

drfront_status_t drfront_convert_args(const TCHAR **targv, char ***argv, int argc)
{
	if (!targv || !argv || argc < 0)
		return DRFRONT_ERROR_INVALID_PARAMETER;
	*argv = allocate((size_t)argc + 1, sizeof(**argv));
	for (int i = 0; i < argc; i++)
		(*argv)[i] = text_copy(targv[i]);
	return DRFRONT_SUCCESS;
}

drfront_status_t drfront_cleanup_args(char **argv, int argc)
{
	for (int i = 0; i < argc; i++)
		free(argv[i]);
	free(argv);
	return DRFRONT_SUCCESS;
}

drfront_status_t drfront_is_64bit_app(const char *exe, bool *is_64, bool *also_32)
{
	if (!exe || !is_64)
		return DRFRONT_ERROR_INVALID_PARAMETER;
	int class = elf_class_of(exe);
	*is_64 = class == ELFCLASS64;
	if (also_32)
		*also_32 = false;
	return class == ELFCLASSNONE ? DRFRONT_ERROR : DRFRONT_SUCCESS;
}

drfront_status_t drfront_is_graphical_app(const char *exe, bool *is_graphical)
{
	if (!exe || !is_graphical)
		return DRFRONT_ERROR_INVALID_PARAMETER;
	*is_graphical = false;
	return DRFRONT_SUCCESS;
}

drfront_status_t drfront_appdata_logdir(const char *root, const char *subdir, bool *use_root, char *buf,
					size_t buflen)
{
	if (!root || !subdir || !use_root || !buf)
		return DRFRONT_ERROR_INVALID_PARAMETER;
	if (drfront_access(root, DRFRONT_WRITE, use_root) == DRFRONT_SUCCESS && *use_root)
		return DRFRONT_SUCCESS;
	scoped_memory char *path = text_format("%s/%s", getenv("TMPDIR") ?: getenv("TEMP") ?: getenv("TMP") ?: "/tmp", subdir);
	return give_text(path, buf, buflen);
}

static drfront_status_t status_of_folder(int result, const char *folder)
{
	if (result == 0)
		return DRFRONT_SUCCESS;
	int cause = errno;
	if (verbosity_level > 0)
		perror(folder);
	switch (cause) {
	case EEXIST:
		return DRFRONT_ERROR_FILE_EXISTS;
	case ENOENT:
	case ENOTDIR:
		return DRFRONT_ERROR_INVALID_PATH;
	case EACCES:
	case EPERM:
		return DRFRONT_ERROR_ACCESS_DENIED;
	default:
		return DRFRONT_ERROR;
	}
}

drfront_status_t drfront_create_dir(const char *dir)
{
	return dir ? status_of_folder(mkdir(dir, 0777), dir) : DRFRONT_ERROR_INVALID_PARAMETER;
}

drfront_status_t drfront_remove_dir(const char *dir)
{
	return dir ? status_of_folder(rmdir(dir), dir) : DRFRONT_ERROR_INVALID_PARAMETER;
}

drfront_status_t drfront_dir_exists(const char *path, bool *is_dir)
{
	if (!path || !is_dir)
		return DRFRONT_ERROR_INVALID_PARAMETER;
	struct stat file;
	bool exists = stat(path, &file) == 0;
	*is_dir = exists && S_ISDIR(file.st_mode);
	return exists ? DRFRONT_SUCCESS : DRFRONT_ERROR_INVALID_PATH;
}

drfront_status_t drfront_dir_try_writable(const char *path, bool *is_writable)
{
	drfront_status_t status = drfront_dir_exists(path, is_writable);
	if (status != DRFRONT_SUCCESS || !*is_writable)
		return status ?: DRFRONT_ERROR_INVALID_PATH;
	scoped_memory char *trial = text_format("%s/.trial-XXXXXX", path);
	scoped_fd fd = mkostemp(trial, O_CLOEXEC);
	*is_writable = fd >= 0;
	if (fd >= 0)
		unlink(trial);
	return DRFRONT_SUCCESS;
}

drfront_status_t drfront_set_verbose(int verbosity)
{
	if (verbosity < 0)
		return DRFRONT_ERROR_INVALID_PARAMETER;
	verbosity_level = verbosity;
	return DRFRONT_SUCCESS;
}
