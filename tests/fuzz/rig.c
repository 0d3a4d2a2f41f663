// fuzz --list | --target=NAME [--seeds=FOLDER | LIBFUZZER-ARGUMENT...]
// It works in the current folder, which run.py makes for it.
#include "rig.h"

#include <fcntl.h>
#include <sanitizer/common_interface_defs.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/time.h>

// libFuzzer's -timeout goes by the wall clock, which says little on a busy machine.
enum { MOST_CPU_SECONDS = 4, WINDOW_BYTES = 24 };

extern const struct fuzz_target *const __start_fuzz_targets[], *const __stop_fuzz_targets[];

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static const struct fuzz_target *target;
static const char *seed_folder;

void expectation_failed(const char *condition, const char *file, int line)
{
	__sanitizer_report_error_summary(text_format("%s:%d: expected %s", file, line, condition));
	abort();
}

void write_whole(const char *path, const void *bytes, size_t size)
{
	scoped_fd fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	EXPECT(write(fd, bytes, size) == (ssize_t)size);
}

file_bytes read_whole(const char *path)
{
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat file;
	EXPECT(fstat(fd, &file) == 0);
	file_bytes bytes = { allocate((size_t)file.st_size, 1), (size_t)file.st_size, (size_t)file.st_size };
	EXPECT(read(fd, bytes.items, bytes.count) == file.st_size);
	return bytes;
}

void add_seed(const void *bytes, size_t size)
{
	static unsigned count;
	scoped_memory char *path = text_format("%s/made-%u", seed_folder, count++);
	EXPECT(size <= target->most_bytes);
	write_whole(path, bytes, size);
}

void add_text_seed(const char *text)
{
	add_seed(text, strlen(text));
}

void add_file_seed(const char *path)
{
	file_bytes bytes = read_whole(path);
	add_seed(bytes.items, bytes.count);
	vector_free(&bytes);
}

int input_fd(struct cursor input)
{
	static int fd = -1;
	fd = fd < 0 ? memfd_create("input", MFD_CLOEXEC) : fd;
	EXPECT(pwrite(fd, input.next, input.left, 0) == (ssize_t)input.left &&
	       ftruncate(fd, (off_t)input.left) == 0 && lseek(fd, 0, SEEK_SET) == 0);
	return fd;
}

const char *input_path(struct cursor input)
{
	static char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", input_fd(input));
	return path;
}

char *take_rest(struct cursor *input)
{
	size_t length = strnlen((const char *)input->next, input->left);
	char *text = memcpy(allocate(length + 1, 1), input->next, length);
	cursor_skip(input, input->left);
	return text;
}

struct cursor take_until(struct cursor *input, const char *mark)
{
	const uint8_t *found = memmem(input->next, input->left, mark, strlen(mark));
	struct cursor part = { .next = input->next,
			       .left = found ? (size_t)(found - input->next) : input->left };
	cursor_skip(input, part.left + (found ? strlen(mark) : 0));
	return part;
}

void touch(const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		(void)((const volatile char *)bytes)[i];
}

FILE *nowhere(void)
{
	static FILE *file;
	return file = file ?: fopen("/dev/null", "we");
}

// libFuzzer then shows the stack, with this name in it.
static void input_took_too_long(int signal)
{
	(void)signal;
	abort();
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
	const char *name = "";
	bool lists = false;
	for (int i = 1; i < *count; i++) {
		const char *word = (*arguments)[i];
		lists |= strcmp(word, "--list") == 0;
		name = strncmp(word, "--target=", 9) == 0 ? word + 9 : name;
		seed_folder = strncmp(word, "--seeds=", 8) == 0 ? word + 8 : seed_folder;
	}
	for (const struct fuzz_target *const *each = __start_fuzz_targets; each < __stop_fuzz_targets;
	     each++) {
		if (lists)
			printf("%s %u %u\n", (*each)->name, (*each)->most_bytes, (*each)->short_runs);
		target = strcmp((*each)->name, name) == 0 ? *each : target;
	}
	if (lists)
		exit(0);
	EXPECT(target);
	// No input may lead to a server, or to a trace service that is not the target's own.
	unsetenv("DEBUGINFOD_URLS");
	scoped_memory char *here = get_current_dir_name();
	setenv("XDG_RUNTIME_DIR", here, true);
	signal(SIGPROF, input_took_too_long);
	if (target->prepare)
		target->prepare();
	if (seed_folder && target->make_seeds)
		target->make_seeds();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = MOST_CPU_SECONDS }, NULL);
	target->run((struct cursor){ .next = data, .left = size });
	setitimer(ITIMER_PROF, &(struct itimerval){ 0 }, NULL);
	return 0;
}

// Where offsets must hold, it changes a few bytes in place, and passes over padding.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
	size_t changed = target->mutate && seed % 8 ? target->mutate(data, size, most, seed) : 0;
	if (changed)
		return changed;
	if (!target->keeps_offsets || !size)
		return LLVMFuzzerMutate(data, size, most);
	size_t at = rand_r(&seed) % size;
	for (int tries = 0; !data[at] && tries < 16; tries++)
		at = rand_r(&seed) % size;
	size_t length = 1 + rand_r(&seed) % MIN(size - at, WINDOW_BYTES);
	LLVMFuzzerMutate(data + at, length, length);
	return size;
}
