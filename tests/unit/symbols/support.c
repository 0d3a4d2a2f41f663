#include "support.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/scoped.h"

struct module *open_module(const char *path)
{
	struct module *module;
	struct error err;
	check(module_open(&module, open(path, O_RDONLY), path, &err), "%s\n", err.message);
	return module;
}

file_image read_image(const char *path)
{
	scoped_fd fd = open(path, O_RDONLY);
	struct stat status;
	check(fstat(fd, &status) == 0, "cannot open %s\n", path);
	file_image image = { 0 };
	vector_reserve(&image, status.st_size);
	image.count = status.st_size;
	assert_int_equal(read(fd, image.items, image.count), image.count);
	return image;
}

bool open_image(struct module **module_ret, const uint8_t *bytes, size_t size, struct error *err)
{
	int fd = memfd_create("image", 0);
	assert_int_equal(write(fd, bytes, size), size);
	return module_open(module_ret, fd, "image", err);
}

static FILE *start_command(const char *format, va_list arguments)
{
	char command[2048];
	vsnprintf(command, sizeof(command), format, arguments);
	FILE *output = popen(command, "r");
	check(output, "cannot run %s\n", command);
	return output;
}

address_list numbers_from(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	FILE *output = start_command(format, arguments);
	va_end(arguments);
	address_list numbers = { 0 };
	for (uint64_t number; fscanf(output, "%" SCNx64, &number) == 1;)
		vector_push(&numbers, number);
	assert_int_equal(pclose(output), 0);
	check(numbers.count, "no numbers came from %s\n", format);
	return numbers;
}

char *line_from(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	FILE *output = start_command(format, arguments);
	va_end(arguments);
	char line[1024];
	check(fgets(line, sizeof(line), output), "no line came from %s\n", format);
	pclose(output);
	return text_format("%.*s", (int)strcspn(line, "\n"), line);
}

uint64_t address_of(const char *path, const char *symbol)
{
	scoped_memory char *line =
		line_from("(nm '%s'; nm -D '%s') 2>/dev/null | awk '$3 == \"%s\"'", path, path, symbol);
	return strtoull(line, NULL, 16);
}

bool list_holds(const address_list *list, uint64_t address)
{
	vector_each(item, list) {
		if (*item == address)
			return true;
	}
	return false;
}
