// Does one thing COUNT times: many WHAT COUNT. It prints how many times that was, by its own count.
// -DFUNCTIONS=N adds the functions f0, f1 and so on; -DCALLERS=N adds that many places that call relay().
// Built with -shared, it is also the module that `modules` loads from the files ./module0.so and so on.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef FUNCTIONS
#define FUNCTIONS 0
#endif
#ifndef CALLERS
#define CALLERS 0
#endif
#define QUOTED(number) #number
#define TEXT(number) QUOTED(number)

enum { CALLS_A_THREAD = 1000, THREAD_STACK_BYTES = 64 << 10, FRAME_BYTES = 64 };

// Each returns 1. relay() ends in a jump, so a return probe replaces its return address.
long target(long number), relay(long number), call_from_everywhere(void);
extern long (*const functions[])(void);

// clang-format off
__asm__(".macro begin name; .type \\name, @function; .p2align 4; \\name: .cfi_startproc; .endm\n"
	".macro finish name; .cfi_endproc; .size \\name, . - \\name; .endm\n"
	".pushsection .data.rel.ro, \"aw\"; .p2align 3; functions: .popsection\n"
	".macro function number; begin f\\number; mov $1, %eax; ret; finish f\\number\n"
	".pushsection .data.rel.ro; .quad f\\number; .popsection; .endm\n"
	".pushsection .text; .altmacro; .set made, 0\n"
	".rept " TEXT(FUNCTIONS) "; function %made; .set made, made + 1; .endr; .noaltmacro\n"
	".globl target; begin target; .Ltarget: mov $1, %eax; ret; finish target\n"
	"begin relay; mov $0, %eax; jmp .Ltarget; finish relay\n"
	"begin call_from_everywhere; push %rbx; .cfi_def_cfa_offset 16; xor %ebx, %ebx\n"
	".rept " TEXT(CALLERS) "; call relay; add %rax, %rbx; .endr\n"
	"mov %rbx, %rax; pop %rbx; .cfi_def_cfa_offset 8; ret; finish call_from_everywhere; .popsection");
// clang-format on

static pthread_barrier_t barrier;

static void check(int holds, const char *what)
{
	if (!holds) {
		fprintf(stderr, "many: cannot %s\n", what);
		exit(1);
	}
}

static long make_calls(long count)
{
	long made = 0;
	for (long i = 0; i < count; i++)
		made += target(i);
	return made;
}

static long call_functions(long count)
{
	long made = 0;
	check(count <= FUNCTIONS, "call more functions than there are");
	for (long i = 0; i < count; i++)
		made += functions[i]();
	return made;
}

static long call_relay(long count)
{
	check(count == CALLERS, "call from another number of places than there are");
	return call_from_everywhere();
}

static pthread_t start_thread(void *(*work)(void *), long argument, size_t stack_bytes)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, stack_bytes);
	pthread_attr_setguardsize(&attributes, 0);
	check(pthread_create(&thread, &attributes, work, (void *)argument) == 0, "start a thread");
	return thread;
}

static long join(pthread_t thread)
{
	void *result;
	pthread_join(thread, &result);
	return (long)result;
}

static void *work_among_others(void *calls)
{
	pthread_barrier_wait(&barrier);
	long made = make_calls((long)calls);
	pthread_barrier_wait(&barrier);
	return (void *)(long)(made == (long)calls);
}

// All are alive at once. They start work at a line of input, or at its end.
static long run_threads(long count)
{
	pthread_t *threads = calloc((size_t)count, sizeof(*threads));
	pthread_barrier_init(&barrier, NULL, (unsigned)count + 1);
	for (long i = 0; i < count; i++)
		threads[i] = start_thread(work_among_others, CALLS_A_THREAD, THREAD_STACK_BYTES);
	puts("ready");
	fflush(stdout);
	getchar();
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	long done = 0;
	for (long i = 0; i < count; i++)
		done += join(threads[i]);
	free(threads);
	return done;
}

__attribute__((noinline)) void *descend(void *depth);
void *descend(void *depth)
{
	void *(*volatile again)(void *) = descend;
	return (void *)((long)depth > 1 ? (long)again((void *)((long)depth - 1)) + 1 : 1);
}

static long recurse(long depth)
{
	return join(start_thread(descend, depth, (size_t)depth * FRAME_BYTES + THREAD_STACK_BYTES));
}

static long load_modules(long count)
{
	long made = 0;
	for (long i = 0; i < count; i++) {
		char path[64];
		snprintf(path, sizeof(path), "./module%ld.so", i);
		void *module = dlopen(path, RTLD_NOW);
		check(module != NULL, "load a module");
		made += ((long (*)(long))dlsym(module, "target"))(i);
	}
	return made;
}

// All are alive at once, and each has made an exec.
static long run_processes(long count)
{
	int gate[2], status;
	check(pipe(gate) == 0, "make a pipe");
	for (long i = 0; i < count; i++) {
		pid_t child = fork();
		check(child >= 0, "fork");
		if (!child) {
			dup2(gate[0], STDIN_FILENO);
			close(gate[1]);
			execl("/proc/self/exe", "many", NULL);
			_exit(1);
		}
	}
	close(gate[1]);
	long done = 0;
	while (wait(&status) > 0)
		done += status == 0;
	return done;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		long (*run)(long count);
	} jobs[] = { { "calls", make_calls },       { "functions", call_functions },
		     { "callers", call_relay },     { "threads", run_threads },
		     { "depth", recurse },          { "modules", load_modules },
		     { "processes", run_processes } };
	if (argc == 1)
		return getchar() != EOF || target(0) != 1;
	for (size_t i = 0; argc == 3 && i < sizeof(jobs) / sizeof(*jobs); i++)
		if (strcmp(argv[1], jobs[i].name) == 0)
			return printf("made: %ld\n", jobs[i].run(strtol(argv[2], NULL, 10))) < 0;
	check(0, "tell what to do");
}
