#include "client/boot/boot.h"

#include <asm/prctl.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/boot/raw.h"

#define LOADER "/lib64/ld-linux-x86-64.so.2"

enum { PAGE = 4096, MOST_SEGMENTS = 16, NEEDED_BYTES = 64 << 20 };

__attribute__((noreturn)) void boot(const struct boot_order *order);
__attribute__((noreturn)) void boot_without_memory(const struct boot_order *order);
__attribute__((noreturn, visibility("hidden"))) void boot_jump(uint64_t pc, uint64_t sp);

static char *append(char *to, const char *text)
{
	while ((*to = *text++))
		to++;
	return to;
}

static __attribute__((noreturn)) void give_up(const struct boot_order *order, const char *cause,
					      const char *path)
{
	struct boot_reply *reply = (struct boot_reply *)order->reply;
	if (reply) {
		append(append(reply->message, cause), path);
		__atomic_store_n(&reply->state, REPLY_FAILED, __ATOMIC_RELEASE);
		RAW(futex, &reply->state, FUTEX_WAKE, 1);
		RAW(exit, 0);
	}
	char message[sizeof(reply->message)];
	char *end = append(message,
			   order->failure_status ? "stylet: " : "stylet: warning: a child runs natively: ");
	end = append(append(append(end, cause), path), "\n");
	RAW(write, STDERR_FILENO, message, end - message);
	if (order->failure_status)
		RAW(exit_group, order->failure_status);
	boot_jump(order->pc, order->sp);
}

void boot_without_memory(const struct boot_order *order)
{
	give_up(order, "the process has too little address space left for a client; see ulimit -v", "");
}

static void refuse_other_version(const struct boot_order *order)
{
	// The private C library has set these.
	RAW(set_tid_address, 0);
	RAW(set_robust_list, 0, sizeof(struct robust_list_head));
	RAW(arch_prctl, ARCH_SET_FS, 0);
	give_up(order, "another version of Stylet has been installed; start again to use ",
		order_text(order, order->host_path));
}

// After an exec, a child's end raises SIGCHLD whatever it was made with. The program may have that blocked.
static void reap_injector(pid_t injector)
{
	const uint64_t child = 1ULL << (SIGCHLD - 1);
	const struct timespec now = { 0, 0 };
	siginfo_t info;
	while (RAW(wait4, injector, 0, __WALL) == -EINTR)
		continue;
	info.si_pid = injector;
	if (RAW(rt_sigtimedwait, &child, &info, &now, sizeof(child)) == SIGCHLD && info.si_pid != injector)
		RAW(rt_sigqueueinfo, RAW(getpid, 0), SIGCHLD, &info);
}

static bool map_segment(int64_t fd, uint64_t base, const Elf64_Phdr *segment)
{
	uint64_t start = base + segment->p_vaddr, skew = start % PAGE, file_end = start + segment->p_filesz;
	uint64_t mapped_end = (file_end + PAGE - 1) & -PAGE, end = start + segment->p_memsz;
	int protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
			 (segment->p_flags & PF_X ? PROT_EXEC : 0);
	if (RAW(mmap, start - skew, mapped_end - start + skew, protection, MAP_PRIVATE | MAP_FIXED, fd,
		segment->p_offset - skew) < 0)
		return false;
	// The loader's first allocations take the rest of the page to be zero too.
	for (uint64_t at = file_end; end > file_end && at < mapped_end; at++)
		*(char *)at = 0;
	return end <= mapped_end || RAW(mprotect, mapped_end, end - mapped_end, protection) == 0;
}

// Returns its header, or NULL.
static const Elf64_Ehdr *map_loader(int64_t fd)
{
	struct {
		Elf64_Ehdr file;
		Elf64_Phdr segments[MOST_SEGMENTS];
	} headers;
	headers.file.e_phoff = headers.file.e_phnum = 0;
	if (RAW(read, fd, &headers, sizeof(headers)) != sizeof(headers) ||
	    headers.file.e_phoff != sizeof(headers.file) || headers.file.e_phnum > MOST_SEGMENTS)
		return NULL;
	uint64_t size = 0;
	for (int i = 0; i < headers.file.e_phnum; i++)
		if (headers.segments[i].p_type == PT_LOAD)
			size = headers.segments[i].p_vaddr + headers.segments[i].p_memsz;
	int64_t base = RAW(mmap, 0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	for (int i = 0; base > 0 && i < headers.file.e_phnum; i++)
		if (headers.segments[i].p_type == PT_LOAD && !map_segment(fd, base, &headers.segments[i]))
			return NULL;
	return base > 0 ? (const Elf64_Ehdr *)base : NULL;
}

static bool starts_with(const char *text, const char *start)
{
	while (*start && *text == *start)
		text++, start++;
	return !*start;
}

static uint64_t auxiliary_for(const Elf64_Ehdr *loader, uint64_t type, uint64_t value)
{
	switch (type) {
	case AT_PHDR:
		return (uint64_t)loader + loader->e_phoff;
	case AT_PHNUM:
		return loader->e_phnum;
	case AT_ENTRY:
		return (uint64_t)loader + loader->e_entry;
	case AT_BASE:
		return 0;
	default:
		return value;
	}
}

static void write_hex(char text[17], uint64_t number)
{
	for (int i = 0; i < 16; i++)
		text[i] = "0123456789abcdef"[number >> (60 - 4 * i) & 15];
	text[16] = 0;
}

// Of the program's variables, the private loader gets only the path on which clients' libraries may lie.
static __attribute__((noreturn)) void run_loader(const struct boot_order *order, const Elf64_Ehdr *loader)
{
	char tunables[64], address[17], refusal[17];
	// A thread can register only one area, which is the program's to do.
	append(tunables, "GLIBC_TUNABLES=glibc.pthread.rseq=0");
	write_hex(address, (uint64_t)order);
	write_hex(refusal, (uint64_t)refuse_other_version);

	uint64_t *stack = __builtin_alloca_with_align((16 + BOOT_AUXILIARY_WORDS) * sizeof(*stack), 128),
		 *next = stack;
	*next++ = 5;
	*next++ = (uint64_t)LOADER;
	*next++ = (uint64_t)order_text(order, order->host_path);
	*next++ = (uint64_t)BOOT_PROTOCOL;
	*next++ = (uint64_t)address;
	*next++ = (uint64_t)refusal;
	*next++ = 0;
	*next++ = (uint64_t)tunables;
	const uint64_t *auxiliary = order->auxiliary;
	if (order->reason == BOOT_AT_EXEC) {
		char **variable = environment_at(order->sp);
		for (bool found = false; *variable; variable++)
			if (!found && (found = starts_with(*variable, "LD_LIBRARY_PATH=")))
				*next++ = (uint64_t)*variable;
		auxiliary = (const uint64_t *)variable + 1;
	}
	*next++ = 0;
	for (int i = 0; i < BOOT_AUXILIARY_WORDS - 2 && auxiliary[i] != AT_NULL; i += 2) {
		*next++ = auxiliary[i];
		*next++ = auxiliary_for(loader, auxiliary[i], auxiliary[i + 1]);
	}
	next[0] = next[1] = AT_NULL;
	boot_jump((uint64_t)loader + loader->e_entry, (uint64_t)stack);
}

// A loader that fails ends the whole process, so what it will need is tried first.
void boot(const struct boot_order *order)
{
	if (order->injector)
		reap_injector(order->injector);
	int counter = PR_TSC_ENABLE;
	RAW(prctl, PR_GET_TSC, &counter);
	if (counter == PR_TSC_SIGSEGV)
		give_up(order, "the process forbids rdtsc, which is the first thing done by ", LOADER);
	const char *host_path = order_text(order, order->host_path);
	if (RAW(faccessat, AT_FDCWD, host_path, R_OK) < 0)
		give_up(order, "the process cannot read ", host_path);
	int64_t room = RAW(mmap, 0, NEEDED_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	if (room < 0)
		boot_without_memory(order);
	RAW(munmap, room, NEEDED_BYTES);
	int64_t fd = RAW(openat, AT_FDCWD, LOADER, O_RDONLY | O_CLOEXEC);
	const Elf64_Ehdr *loader = fd < 0 ? NULL : map_loader(fd);
	RAW(close, fd);
	if (!loader)
		give_up(order,
			fd == -EMFILE ? "the process has too many open files to load "
				      : "the process cannot load ",
			LOADER);
	run_loader(order, loader);
}
