// With -static -nostdlib, it runs the same instructions on the same addresses every time: its stack is its
// own.
#include <asm/prctl.h>
#include <sys/syscall.h>

char stack[1 << 16] __attribute__((aligned(64)));
long table[256], copy[256], thread_data[8];

__attribute__((noipa)) static long fibonacci(long n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

__attribute__((noipa)) static long by_case(long n)
{
	switch (n % 6) {
	case 0:
		return table[3]++;
	case 1:
		return n * table[n];
	case 2:
		return __atomic_add_fetch(&table[9], n, __ATOMIC_SEQ_CST);
	case 3:
		return fibonacci(3);
	case 4:
		return table[n] = table[n + 1] / 3;
	default:
		return -n;
	}
}

long (*volatile chosen)(long) = by_case;

__attribute__((noipa)) static void strings(long count)
{
	void *to = copy, *from = table;
	long left = count;
	__asm__ volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(left) : : "memory");
	to = copy, left = count;
	__asm__ volatile("repne scasb" : "+D"(to), "+c"(left) : "a"(2) : "memory");
	to = copy + 99, left = count;
	__asm__ volatile("std; rep stosw; cld" : "+D"(to), "+c"(left) : "a"(7) : "memory");
}

__attribute__((noipa)) static void rarities(void)
{
	long result = SYS_arch_prctl, rounds = 5;
	__asm__ volatile("syscall" : "+a"(result) : "D"(ARCH_SET_FS), "S"(thread_data) : "rcx", "r11");
	__asm__ volatile("1: incq %%fs:8(,%%rcx,8); mov %%ecx, %%eax; xlat; jrcxz 2f; loop 1b\n"
			 "2: jrcxz 3f; nop; 3: movups (%%rbx), %%xmm1; pushq 8(%%rbx); popq 16(%%rbx)\n"
			 "mov %%ebx, %%eax; xchg %%rdx, 24(%%eax); nopl 8(%%rax); cmovz (%%rbx), %%rdx"
			 : "+c"(rounds), "+a"(result)
			 : "b"(table)
			 : "rdx", "xmm1", "memory");
}

void run(void)
{
	for (long i = 0; i < 200; i++)
		table[i] += chosen(i);
	for (long count = 0; count < 40; count += 3)
		strings(count);
	rarities();
	table[0] = fibonacci(13);
}

__asm__(".globl _start; .type _start, @function\n"
	"_start: lea stack + 65536(%rip), %rsp; call run; mov $231, %eax; xor %edi, %edi; syscall\n"
	".size _start, . - _start");
