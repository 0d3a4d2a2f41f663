#include "base/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scoped.h"

// `old` is NULL if there is no such file yet.
static bool open_draft(struct destination *output, const char *path, const struct stat *old,
		       struct error *err)
{
	// Renaming would replace a symbolic link, and would not mind that a file is read-only.
	scoped_memory char *target = old ? realpath(path, NULL) : text_copy(path);
	if (!target || (old && access(target, W_OK) != 0))
		return fail_os(err, "cannot write %s", path);
	const char *slash = strrchr(target, '/');
	output->draft = text_format("%.*s.stylet-%d-%" PRIx64, slash ? (int)(slash + 1 - target) : 0, target,
				    getpid(), clock_ns(CLOCK_REALTIME));
	scoped_fd fd =
		open(output->draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, old ? old->st_mode & 0777 : 0666);
	if (fd < 0) {
		fail_os(err, "cannot write %s", path);
		free(output->draft);
		output->draft = NULL;
		return false;
	}
	// Some file systems have no modes.
	if (old)
		fchmod(fd, old->st_mode & 0777);
	output->path = text_copy(target);
	if (!(output->file = fdopen(fd, "w")))
		return fail_os(err, "cannot write %s", path);
	fd_take(&fd);
	return true;
}

bool destination_open(struct destination *output, const char *path, const char *const *inputs,
		      struct error *err)
{
	*output = (struct destination){ 0 };
	struct stat standard = { 0 }, old, input;
	fstat(STDOUT_FILENO, &standard);
	bool is_named = path && strcmp(path, "-") != 0;
	if (!is_named)
		old = standard;
	bool exists = !is_named || stat(path, &old) == 0;
	if (!exists && (errno != ENOENT || !*path))
		return fail_os(err, "cannot write \"%s\"", path);
	for (; exists && *inputs; inputs++)
		if (stat(*inputs, &input) == 0 && is_same_file(&input, &old))
			return fail(err, "the output would overwrite the trace %s; name another file",
				    *inputs);
	// As with /dev/stdout, which may be open for appending.
	if (exists && is_same_file(&old, &standard)) {
		output->file = stdout;
		return true;
	}
	if (exists && !S_ISREG(old.st_mode))
		return (output->file = fopen(path, "we")) || fail_os(err, "cannot write %s", path);
	if (open_draft(output, path, exists ? &old : NULL, err))
		return true;
	destination_discard(output);
	return false;
}

bool destination_commit(struct destination *output, struct error *err)
{
	bool ok = !ferror(output->file);
	ok = (output->file == stdout ? fflush(stdout) : fclose(output->file)) == 0 && ok;
	output->file = NULL;
	if (!ok || (output->draft && rename(output->draft, output->path) != 0)) {
		fail_os(err, "cannot write %s", output->path ? output->path : "the output");
		destination_discard(output);
		return false;
	}
	free(output->draft);
	output->draft = NULL;
	destination_discard(output);
	return true;
}

void destination_discard(struct destination *output)
{
	if (output->file && output->file != stdout)
		fclose(output->file);
	if (output->draft)
		unlink(output->draft);
	free(output->draft);
	free(output->path);
	*output = (struct destination){ 0 };
}
