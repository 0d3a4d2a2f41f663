#include "script/parse/folders.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/scoped.h"

enum { MOST_INCLUDED_BYTES = 16 << 20 };

static bool add_file(struct script_sources *sources, const char *path, size_t size, uint32_t *source_ret)
{
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
	scoped_memory char *text = file_read(fd, size, &size);
	if (text)
		*source_ret = sources_add(sources, path, text, size);
	return text;
}

static uint32_t read_source(struct compiler *compiler, const char *path)
{
	struct stat status;
	if (stat(path, &status) != 0)
		compile_error(compiler, NO_PLACE, "cannot read the library %s: %s", path, strerror(errno));
	if (!S_ISREG(status.st_mode) || status.st_size > MOST_SCRIPT_BYTES)
		compile_error(compiler, NO_PLACE, "%s: a library is a plain file of at most %d bytes", path,
			      MOST_SCRIPT_BYTES);
	compiler->included_bytes += (size_t)status.st_size;
	if (compiler->included_bytes > MOST_INCLUDED_BYTES)
		compile_error(compiler, NO_PLACE,
			      "the -I folders can hold at most %d bytes of libraries; name fewer",
			      MOST_INCLUDED_BYTES);
	uint32_t source;
	if (!add_file(compiler->script->sources, path, (size_t)status.st_size, &source))
		compile_error(compiler, NO_PLACE, "cannot read the library %s: %s", path, strerror(errno));
	return source;
}

bool read_folder(struct compiler *compiler, const char *folder, const char *extension, source_taker *take)
{
	struct dirent **entries;
	int count = scandir(folder, &entries, NULL, alphasort);
	if (count < 0)
		return false;
	VECTOR(const char *) paths = { 0 };
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name, *dot = strrchr(name, '.');
		if (*name != '.' && dot && strcmp(dot, extension) == 0)
			pool_push(compiler, &paths, pool_format(compiler, "%s/%s", folder, name));
		free(entries[i]);
	}
	free(entries);
	vector_each(path, &paths)
		take(compiler, read_source(compiler, *path));
	return true;
}

void read_folders(struct compiler *compiler, const char *extension, source_taker *take)
{
	vector_each(folder, &compiler->options->folders)
		if (!read_folder(compiler, *folder, extension, take))
			compile_error(compiler, NO_PLACE, "cannot read the -I folder %s: %s", *folder,
				      strerror(errno));
}
