#include "process/mappings.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "base/scoped.h"

bool strip_deleted(char *path)
{
	static const char note[] = " (deleted)";
	size_t length = strlen(path);
	if (length < sizeof(note) || strcmp(path + length - strlen(note), note) != 0)
		return false;
	path[length - strlen(note)] = 0;
	return true;
}

static struct mapping parse_mapping(char *at)
{
	struct mapping mapping = { .start = strtoull(at, &at, 16) };
	mapping.end = strtoull(at + 1, &at, 16);
	mapping.is_readable = at[1] == 'r';
	mapping.is_writable = at[2] == 'w';
	mapping.is_executable = at[3] == 'x';
	mapping.is_shared = at[4] == 's';
	mapping.offset = strtoull(at + 5, &at, 16);
	unsigned major = (unsigned)strtoul(at, &at, 16), minor = (unsigned)strtoul(at + 1, &at, 16);
	mapping.device = makedev(major, minor);
	mapping.inode = strtoull(at, &at, 10);
	mapping.path = text_copy(at + strspn(at, " "));
	mapping.is_deleted = strip_deleted(mapping.path);
	return mapping;
}

bool proc_mappings(pid_t pid, mapping_list *mappings, struct error *err)
{
	scoped_memory char *text = proc_read(pid, "maps", NULL);
	if (!text)
		return fail_os(err, "cannot read the memory map of process %d", pid);
	for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
		vector_push(mappings, parse_mapping(line));
	return true;
}

static int compare_with_mapping(const void *address, const void *item)
{
	const struct mapping *mapping = item;
	return *(const uint64_t *)address < mapping->start ? -1 : *(const uint64_t *)address >= mapping->end;
}

const struct mapping *mapping_at(const mapping_list *mappings, uint64_t address)
{
	return mappings->count ? bsearch(&address, mappings->items, mappings->count, sizeof(*mappings->items),
					 compare_with_mapping)
			       : NULL;
}

const struct mapping *mapping_named(const mapping_list *mappings, const char *path)
{
	vector_each(mapping, mappings)
		if (mapping->offset == 0 && strcmp(mapping->path, path) == 0)
			return mapping;
	return NULL;
}

void mappings_free(mapping_list *mappings)
{
	vector_each(mapping, mappings)
		free(mapping->path);
	vector_free(mappings);
}
