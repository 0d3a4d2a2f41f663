#define DYNAMORIO_STANDALONE
#include "client/tools/drcov/lcov.h"

#include <string.h>
#include <sys/stat.h>

#include "base/scoped.h"
#include "drcovlib.h"
#include "drsyms.h"
#include "hashtable.h"

struct line {
	const char *file; // one copy of each
	uint32_t number;
	bool has_run;
};

struct line_search {
	const struct covered_module *module;
	struct path_filter filter;
	hashtable_t files;
	const char *last_file;
	VECTOR(struct line) lines;
};

// Where a segment's blocks go.
struct destination {
	size_t module;
	uint64_t offset;
};

static size_t module_named(coverage *modules, const char *path)
{
	vector_each(module, modules)
		if (!strcmp(module->path, path))
			return (size_t)(module - modules->items);
	vector_push(modules, (struct covered_module){ .path = text_copy(path) });
	return modules->count - 1;
}

// Passes over the rest of a line that starts so.
static bool skip_line(const char **text, const char *start)
{
	const char *end = strchr(*text, '\n');
	if (!end || strncmp(*text, start, strlen(start)) != 0)
		return false;
	*text = end + 1;
	return true;
}

// module[  3]: 0x0000000000001000,  12
static bool parse_block(const char **text, bb_entry_t *block)
{
	const char *line = *text;
	char *end;
	if (!skip_line(text, "module["))
		return false;
	block->mod_id = (ushort)strtoul(line + strlen("module["), &end, 10);
	if (strncmp(end, "]:", 2) != 0)
		return false;
	block->start = (uint)strtoul(end + 2, &end, 16);
	block->size = *end == ',' ? (ushort)strtoul(end + 1, NULL, 10) : 0;
	return *end == ',';
}

static bool add_blocks(coverage *modules, const struct destination *segments, size_t segment_count,
		       const char *text, const char *end)
{
	const char *heading = text;
	if (!skip_line(&text, "BB Table: "))
		return false;
	size_t count = strtoul(heading + strlen("BB Table: "), NULL, 10);
	bool is_text = skip_line(&text, "module id, ");
	if (!is_text && (size_t)(end - text) / sizeof(bb_entry_t) < count)
		return false;
	for (size_t i = 0; i < count; i++) {
		bb_entry_t block;
		if (!is_text)
			memcpy(&block, text + i * sizeof(block), sizeof(block));
		else if (!parse_block(&text, &block))
			return false;
		if (block.mod_id >= segment_count)
			continue;
		uint64_t start = segments[block.mod_id].offset + block.start;
		vector_push(&modules->items[segments[block.mod_id].module].ranges,
			    (struct offset_range){ start, start + block.size });
	}
	return true;
}

static bool add_log(coverage *modules, const char *text, const char *end)
{
	void *table;
	uint count;
	text += strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
	if (!skip_line(&text, "DRCOV VERSION: 3") || !skip_line(&text, "DRCOV FLAVOR: ") ||
	    drmodtrack_offline_read(INVALID_FILE, text, &text, &table, &count) != DRCOVLIB_SUCCESS)
		return false;
	scoped_memory struct destination *segments = allocate(count + 1, sizeof(*segments));
	for (uint i = 0; i < count; i++) {
		drmodtrack_info_t segment = { .struct_size = sizeof(segment) }, first = segment;
		drmodtrack_offline_lookup(table, i, &segment);
		drmodtrack_offline_lookup(table, segment.containing_index, &first);
		segments[i] = (struct destination){ module_named(modules, segment.path),
						    (uint64_t)segment.start - (uint64_t)first.start };
	}
	drmodtrack_offline_exit(table);
	return add_blocks(modules, segments, count, text, end);
}

bool coverage_add_log(coverage *modules, const char *path, struct error *err)
{
	scoped_file in = fopen(path, "re");
	struct stat status;
	if (!in || fstat(fileno(in), &status))
		return fail_os(err, "cannot read %s", path);
	scoped_memory char *text = allocate((size_t)status.st_size + 1, 1);
	size_t size = fread(text, 1, (size_t)status.st_size, in);
	if (ferror(in))
		return fail_os(err, "cannot read %s", path);
	if (!size)
		return fail(err, "%s is empty: its process is still running, or was killed", path);
	return add_log(modules, text, text + size) ||
	       fail(err, "%s is not a whole drcov log of version 3", path);
}

static bool is_taken(struct path_filter filter, const char *path)
{
	return (!filter.wanted || strstr(path, filter.wanted)) &&
	       !(filter.unwanted && strstr(path, filter.unwanted));
}

static int compare_ranges(const void *a, const void *b)
{
	const struct offset_range *x = a, *y = b;
	return (x->start > y->start) - (x->start < y->start);
}

static void merge_ranges(struct covered_module *module)
{
	size_t kept = 0;
	vector_sort(&module->ranges, compare_ranges);
	vector_each(range, &module->ranges) {
		struct offset_range *last = kept ? &module->ranges.items[kept - 1] : NULL;
		if (!last || range->start > last->end)
			module->ranges.items[kept++] = *range;
		else if (range->end > last->end)
			last->end = range->end;
	}
	module->ranges.count = kept;
}

static int compare_to_range(const void *key, const void *item)
{
	const struct offset_range *range = item;
	return (*(const size_t *)key >= range->end) - (*(const size_t *)key < range->start);
}

// A copy without "." and "folder/..", as lcov writes paths. Readers would take two spellings for two files.
static char *plain_path(const char *path)
{
	char *plain = text_copy(path), *root = plain + (*path == '/'), *end = root;
	for (size_t length; *(path += strspn(path, "/")); path += length) {
		length = strcspn(path, "/");
		bool is_parent = length == 2 && strncmp(path, "..", 2) == 0;
		if (is_parent && end > root) {
			end = memrchr(root, '/', (size_t)(end - root)) ?: root;
		} else if (length > 1 || *path != '.') {
			if (end > plain && end[-1] != '/')
				*end++ = '/';
			end = mempcpy(end, path, length);
			root = is_parent ? end : root;
		}
	}
	*end = '\0';
	return plain;
}

static bool add_line(drsym_line_info_t *info, void *data)
{
	struct line_search *search = data;
	// A name with a newline would end its record.
	if (!info->file || !info->line || strpbrk(info->file, "\r\n"))
		return true;
	scoped_memory char *file = plain_path(info->file);
	if (!is_taken(search->filter, file))
		return true;
	if (!search->last_file || strcmp(search->last_file, file) != 0)
		search->last_file = hashtable_lookup(&search->files, file);
	if (!search->last_file) {
		char *copy = text_copy(file);
		hashtable_add(&search->files, copy, copy);
		search->last_file = copy;
	}
	const struct covered_module *module = search->module;
	bool has_run =
		module->ranges.count && bsearch(&info->line_addr, module->ranges.items, module->ranges.count,
						sizeof(struct offset_range), compare_to_range);
	vector_push(&search->lines, (struct line){ search->last_file, (uint32_t)info->line, has_run });
	return true;
}

// Among the rows of one line, those that ran come first.
static int compare_lines(const void *a, const void *b)
{
	const struct line *x = a, *y = b;
	if (x->file != y->file)
		return strcmp(x->file, y->file);
	return x->number != y->number ? (x->number > y->number) - (x->number < y->number)
				      : y->has_run - x->has_run;
}

static bool write_lines(const struct line *lines, size_t count, const char *path, struct error *err)
{
	FILE *out = fopen(path, "we");
	if (!out)
		return fail_os(err, "cannot write %s", path);
	for (size_t i = 0; i < count;) {
		size_t first = i, found = 0, run = 0;
		fprintf(out, "SF:%s\n", lines[i].file);
		for (; i < count && lines[i].file == lines[first].file; i++) {
			if (i > first && lines[i].number == lines[i - 1].number)
				continue;
			fprintf(out, "DA:%u,%d\n", lines[i].number, lines[i].has_run);
			found++;
			run += lines[i].has_run;
		}
		fprintf(out, "LF:%zu\nLH:%zu\nend_of_record\n", found, run);
	}
	bool has_failed = ferror(out);
	return (!fclose(out) && !has_failed) || fail_os(err, "cannot write %s", path);
}

bool coverage_write_lcov(coverage *modules, struct path_filter module_filter,
			 struct path_filter source_filter, const char *path, struct error *err)
{
	struct line_search search = { .filter = source_filter };
	hashtable_init_ex(&search.files, 8, HASH_STRING, false, false, free, NULL, NULL);
	drsym_init(0);
	vector_each(module, modules) {
		// One in which nothing ran is the runtime's, or a client.
		if (!module->ranges.count || !is_taken(module_filter, module->path))
			continue;
		merge_ranges(module);
		search.module = module;
		drsym_enumerate_lines(module->path, add_line, &search);
		drsym_free_resources(module->path);
	}
	drsym_exit();
	vector_sort(&search.lines, compare_lines);
	bool is_written = search.lines.count ? write_lines(search.lines.items, search.lines.count, path, err)
					     : fail(err, "no module that ran has lines to report: compile "
							 "with -g, and check any filters");
	vector_free(&search.lines);
	hashtable_delete(&search.files);
	return is_written;
}

void coverage_free(coverage *modules)
{
	vector_each(module, modules) {
		free(module->path);
		vector_free(&module->ranges);
	}
	vector_free(modules);
}
