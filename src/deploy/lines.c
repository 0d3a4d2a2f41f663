#include "deploy/lines.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "base/scoped.h"

enum { MOST_FILE_BYTES = 1 << 20 };

static char *trimmed(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
		*--end = 0;
	return text;
}

bool lines_read(line_list *lines, int fd, const char *path, struct error *err)
{
	struct stat file;
	if (fstat(fd, &file) < 0)
		return fail_os(err, "cannot read %s", path);
	if (!S_ISREG(file.st_mode))
		return fail(err, "%s is not a regular file", path);
	if (file.st_size > MOST_FILE_BYTES)
		return fail(err, "%s is longer than the limit of %d bytes", path, MOST_FILE_BYTES);
	scoped_memory char *text = allocate((size_t)file.st_size + 1, 1);
	ssize_t size = read(fd, text, (size_t)file.st_size);
	if (size < 0)
		return fail_os(err, "cannot read %s", path);
	if (strlen(text) != (size_t)size)
		return fail(err, "%s holds a zero byte; save it as UTF-8 text", path);
	char *rest = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
	for (unsigned number = 1; *rest; number++) {
		char *value = rest, *end = rest + strcspn(rest, "\r\n");
		rest = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
		*end = 0;
		const char *name = trimmed(strsep(&value, "="));
		if (*name != '#' && (*name || value))
			vector_push(lines, (struct line){ text_copy(name),
							  value ? text_copy(trimmed(value)) : NULL, number });
	}
	return true;
}

struct line *lines_find(const line_list *lines, const char *name)
{
	vector_each(line, lines)
		if (strcmp(line->name, name) == 0)
			return line;
	return NULL;
}

void lines_set(line_list *lines, const char *name, const char *value)
{
	struct line *line =
		lines_find(lines, name) ?: vector_push(lines, (struct line){ .name = text_copy(name) });
	free(line->value);
	line->value = text_copy(value);
}

void lines_free(line_list *lines)
{
	vector_each(line, lines) {
		free(line->name);
		free(line->value);
	}
	vector_free(lines);
}
