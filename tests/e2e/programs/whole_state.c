// Prints what its handlers see at faults, and results that depend on every kind of register. It must print
// the same however it is instrumented.
#define _GNU_SOURCE
#include <errno.h>
#include <fenv.h>
#include <immintrin.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

static char *const pages = (char *)0x10000000; // the second of the two is closed
static const char *resume_at;
const char *volatile loaded;
static volatile long ticks, wrong_ticks;

#define NAMED "rax", "rcx", "rdx", "rbx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"
#define FILL                                                                                           \
	".set n, 0x1100; .irp r, rax, rcx, rdx, rbx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15\n" \
	"mov $n, %%\\r; .set n, n + 0x111; .endr\n"
// What follows the fault replaces registers and flags, which are thus dead where it happens.
#define FAULT(code)                                                                   \
	__asm__ volatile("lea 1f(%%rip), %%rax; mov %%rax, %0\n" FILL                 \
			 "mov $0x7fffffff, %%r8d; add $1, %%r8d\n" code               \
			 "\nxor %%r9d, %%r9d; mov $1, %%r10d; mov $2, %%r11d; 1: cld" \
			 : "=m"(resume_at)                                            \
			 :                                                            \
			 : NAMED, "xmm0", "xmm1", "xmm2", "memory")

static void on_fault(int signal, siginfo_t *info, void *raw)
{
	ucontext_t *context = raw;
	greg_t *r = context->uc_mcontext.gregs;
	printf("signal %d, code %d, at %lld, flags %llx:", signal, info->si_code,
	       r[REG_RIP] - (greg_t)resume_at, r[REG_EFL] & 0xcd5);
	for (int i = REG_R8; i <= REG_RCX; i++)
		if (i != REG_RBP)
			printf(" %llx", r[i]);
	printf("\n");
	r[REG_RIP] = (greg_t)resume_at;
}

// It first runs with no handler and no fault, so that its code is in the cache by the time of those.
__attribute__((noipa)) static void load_from(char *address)
{
	loaded = address;
	FAULT("mov loaded(%%rip), %%rcx; mov (%%rcx), %%rcx");
}

static void faults(void)
{
	load_from(pages + 4096);
	FAULT("stc; inc %%r11; add %%r11, (%%r12,%%r13,2)");
	FAULT("mov $0, %%r15d; div %%r15");
	FAULT("std; ud2");
	FAULT("call *8(%%rcx)");
	FAULT("mov $0x10000ff0, %%edi; mov $0x10000000, %%esi; mov $9, %%ecx; rep movsl");
}

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void *compute(void *seed)
{
	char words[60][24];
	long double sum = 0;
	errno = EDOM;
	fesetround(FE_UPWARD);
	feclearexcept(FE_ALL_EXCEPT);
	for (volatile long i = 0; i < 60; i++)
		sum += (long double)i * 2 + (double)i;
	int raised = fetestexcept(FE_ALL_EXCEPT);
	for (long i = 0; i < 60; i++)
		snprintf(words[i], sizeof(words[i]), "%.17g", (double)((i * 7919 + (long)seed) % 101) / 3);
	qsort(words, 60, sizeof(words[0]), compare);
	char *text;
	return asprintf(&text, "%s %s %.0Lf %d %d", words[7], words[50], sum, raised, errno) < 0 ? NULL
												 : text;
}

// The last gather faults at its third element, and is finished once the page is open.
static void open_page(int signal)
{
	printf("signal %d in a gather\n", signal);
	mprotect(pages + 4096, 4096, PROT_READ);
}

__attribute__((target("avx2"))) static void vectors(void)
{
	int *numbers = (int *)pages;
	for (int i = 0; i < 1024; i++)
		numbers[i] = 3 * i;
	__m256i sum = _mm256_set1_epi32(1), indexes = _mm256_setr_epi32(1, -2, 30, 4, 50, 6, 70, 8);
	__m256i mask = _mm256_setr_epi32(-1, -1, 0, -1, 0, 0, -1, -1),
		wide = _mm256_setr_epi64x(5, -1, 9, 200);
	for (volatile int i = 2; i < 12; i++) {
		sum = _mm256_add_epi32(sum, _mm256_mask_i32gather_epi32(sum, numbers + i, indexes, mask, 4));
		sum = _mm256_xor_si256(sum, _mm256_i32gather_epi64((void *)(numbers + 2 * i),
								   _mm256_castsi256_si128(indexes), 8));
		sum = _mm256_sub_epi32(sum,
				       _mm256_zextsi128_si256(_mm256_i64gather_epi32(numbers + i, wide, 4)));
		sum = _mm256_add_epi32(sum, _mm256_zextsi128_si256(_mm_i64gather_epi32(
						    numbers + i, _mm256_castsi256_si128(wide), 2)));
	}
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = open_page }, NULL);
	sum = _mm256_add_epi32(sum, _mm256_i32gather_epi32(numbers + 1000, indexes, 4));
	long parts[4];
	_mm256_storeu_si256((__m256i *)parts, sum);
	printf("%lx %lx %lx %lx\n", parts[0], parts[1], parts[2], parts[3]);
}

static void on_tick(int signal, siginfo_t *info, void *raw)
{
	extern char spin[], spun[];
	(void)signal, (void)info;
	greg_t *r = ((ucontext_t *)raw)->uc_mcontext.gregs;
	if (r[REG_RIP] < (greg_t)spin || r[REG_RIP] >= (greg_t)spun)
		return;
	ticks++;
	wrong_ticks +=
		r[REG_RAX] != 0x1100 || r[REG_RCX] != 0x1211 || r[REG_R11] != 0x1a99 || r[REG_R15] != 0x1edd;
}

static void timer_signals(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_sigaction = on_tick, .sa_flags = SA_SIGINFO }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, NULL);
	__asm__ volatile(FILL "spin: mov $0x1a99, %%r11d; inc %%r8; cmpq $20, %0; jb spin; spun:"
			 :
			 : "m"(ticks)
			 : NAMED);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	printf("%ld wrong contexts\n", wrong_ticks);
}

int main(void)
{
	if (mmap(pages, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
		 0) != pages)
		return 1;
	mprotect(pages + 4096, 4096, PROT_NONE);
	load_from(pages);
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO };
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGFPE, &action, NULL);
	sigaction(SIGILL, &action, NULL);
	faults();
	if (__builtin_cpu_supports("avx2"))
		vectors();
	pthread_t other;
	void *theirs;
	pthread_create(&other, NULL, compute, (void *)5);
	char *mine = compute(NULL);
	pthread_join(other, &theirs);
	printf("%s\n%s\n", mine, (char *)theirs);
	timer_signals();
}
