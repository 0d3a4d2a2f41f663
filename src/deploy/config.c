#include "deploy/config.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "base/scoped.h"
#include "deploy/paths.h"
#include "deploy/settings.h"

const char *variable_in(char *const environment[], const char *name)
{
	size_t length = strlen(name);
	for (; environment && *environment; environment++)
		if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
			return (*environment)[length + 1] ? *environment + length + 1 : NULL;
	return NULL;
}

static char *folder_under(const char *place)
{
	scoped_memory char *absolute = path_absolute(place);
	return text_format("%s/.dynamorio", absolute);
}

char *config_folder_in(char *const environment[])
{
	const char *place =
		variable_in(environment, CONFIG_FOLDER_VARIABLE) ?: variable_in(environment, "HOME");
	return place ? folder_under(place) : NULL;
}

// Many systems give each user a group of their own, and a umask that lets it write.
static bool is_private_group(const struct stat *file)
{
	char user_text[1024], group_text[1024];
	struct passwd user, *found_user = NULL;
	struct group group, *found_group = NULL;
	getpwuid_r(file->st_uid, &user, user_text, sizeof(user_text), &found_user);
	getgrgid_r(file->st_gid, &group, group_text, sizeof(group_text), &found_group);
	return found_user && found_group && strcmp(user.pw_name, group.gr_name) == 0 && !group.gr_mem[0];
}

static bool check_owner(const struct stat *file, const char *path, struct error *err)
{
	return file->st_uid == geteuid() || file->st_uid == 0 ||
	       fail(err,
		    "refusing %s, which belongs to another user (%u); remove it, or "
		    "set " CONFIG_FOLDER_VARIABLE,
		    path, file->st_uid);
}

static bool check_trust(int fd, const char *path, struct error *err)
{
	struct stat link, file;
	if (lstat(path, &link) < 0 || fstat(fd, &file) < 0)
		return fail_os(err, "cannot read %s", path);
	if (!check_owner(&link, path, err) || !check_owner(&file, path, err))
		return false;
	return (!(file.st_mode & S_IWOTH) && (!(file.st_mode & S_IWGRP) || is_private_group(&file))) ||
	       fail(err, "refusing %s, which other users can write to; check it, then use chmod go-w", path);
}

static int open_folder(const char *folder)
{
	return open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

// Makes it if need be.
static int open_folder_to_write(const char *folder, struct error *err)
{
	if (mkdir(folder, strcmp(folder, GLOBAL_CONFIG_FOLDER) == 0 ? 0755 : 0700) < 0 && errno != EEXIST) {
		fail_os(err, "cannot make the folder %s", folder);
		return -1;
	}
	scoped_fd fd = open_folder(folder);
	if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0) {
		fail_os(err, "cannot write in %s", folder);
		return -1;
	}
	return check_trust(fd, folder, err) ? fd_take(&fd) : -1;
}

static bool can_write_in(const char *folder, struct error *err)
{
	scoped_fd fd = open_folder_to_write(folder, err);
	return fd >= 0;
}

char *config_folder_of(bool is_global, struct error *err)
{
	char *folder = is_global ? text_copy(GLOBAL_CONFIG_FOLDER) : config_folder_in(environ);
	if (!folder)
		fail(err, "there is no folder for configuration files; set HOME or " CONFIG_FOLDER_VARIABLE);
	return folder;
}

char *config_folder_to_write(bool is_global, bool may_be_temporary, struct error *err)
{
	char *folder = config_folder_of(is_global, err);
	if (folder && can_write_in(folder, err))
		return folder;
	free(folder);
	if (is_global || !may_be_temporary || variable_in(environ, CONFIG_FOLDER_VARIABLE))
		return NULL;
	const char *places[] = { variable_in(environ, "TMP"), variable_in(environ, "TEMP"),
				 variable_in(environ, "TMPDIR"), "/tmp", "." };
	for (size_t i = 0; i < COUNT(places); i++) {
		if (!places[i])
			continue;
		scoped_memory char *place = path_absolute(places[i]);
		struct error ignored;
		folder = folder_under(place);
		if (can_write_in(folder, &ignored) && setenv(CONFIG_FOLDER_VARIABLE, place, true) == 0)
			return folder;
		free(folder);
	}
	return NULL;
}

char *config_name(const char *program, pid_t pid)
{
	return pid ? text_format("%s.%d.1config64", basename(program), pid)
		   : text_format("%s.config64", basename(program));
}

static bool check_line(const struct line *line, struct error *err)
{
	if (!line->value || !*line->name)
		return fail(err, "expected NAME=value, or # before a comment");
	if (strcmp(line->name, CONFIG_RUNUNDER) == 0)
		return (*line->value && !line->value[strspn(line->value, "0123456789")]) ||
		       fail(err, CONFIG_RUNUNDER " needs a decimal number, not \"%.80s\"", line->value);
	if (strcmp(line->name, CONFIG_OPTIONS) != 0)
		return true;
	if (strlen(line->value) >= MOST_SETTINGS_BYTES)
		return fail(err, "the options are longer than the limit of %d bytes",
			    MOST_SETTINGS_BYTES - 1);
	scoped_settings settings;
	return settings_parse(&settings, line->value, err);
}

bool config_read(line_list *lines, const char *folder, const char *name, struct error *err)
{
	scoped_memory char *path = text_format("%s/%s", folder, name);
	// A folder that this user cannot search has nothing for them.
	struct stat file;
	if (lstat(path, &file) < 0) {
		errno = ENOENT;
		return fail_os(err, "cannot read %s", path);
	}
	scoped_fd folder_fd = open_folder(folder);
	scoped_fd fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return fail_os(err, "cannot read %s", path);
	if (!check_trust(folder_fd, folder, err) || !check_trust(fd, path, err) ||
	    !lines_read(lines, fd, path, err))
		return false;
	vector_each(line, lines)
		if (!check_line(line, err))
			return fail_within(err, "%s:%u", path, line->number);
	return true;
}

bool config_write(const line_list *lines, const char *folder, const char *name, struct error *err)
{
	vector_each(line, lines)
		if (strpbrk(line->value, "\r\n"))
			return fail(err, "a configuration file cannot hold a line break in %s", line->name);
	scoped_fd folder_fd = open_folder_to_write(folder, err);
	if (folder_fd < 0)
		return false;
	scoped_memory char *draft = text_format(".draft-%d", gettid());
	scoped_fd fd = openat(folder_fd, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
	bool is_written = fd >= 0;
	vector_each(line, lines)
		is_written = is_written && dprintf(fd, "%s=%s\n", line->name, line->value) > 0;
	if (is_written && renameat(folder_fd, draft, folder_fd, name) == 0)
		return true;
	fail_os(err, "cannot write %s/%s", folder, name);
	unlinkat(folder_fd, draft, 0);
	return false;
}

bool config_remove(const char *folder, const char *name, struct error *err)
{
	scoped_memory char *path = text_format("%s/%s", folder, name);
	return unlink(path) == 0 || fail_os(err, "cannot remove %s", path);
}
