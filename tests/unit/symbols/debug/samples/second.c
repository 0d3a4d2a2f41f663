#include "shapes.h"

struct hidden {
	long first, second;
} hidden_here;

struct shape spare_shape;
static volatile int twice_named = 2;
__attribute__((used)) static long marked_words[2] = { 3, 4 };
__attribute__((used, visibility("hidden"))) unsigned short mark_semaphore;

void keep(void *address)
{
	__asm__ volatile("" : : "r"(address), "r"(twice_named) : "memory");
}

void marked(long n)
{
	__asm__ volatile("1: nop\n"
			 ".pushsection .note.stapsdt, \"\", @note\n"
			 ".balign 4\n"
			 ".long 8, 3f - 2f, 3\n"
			 ".asciz \"stapsdt\"\n"
			 "2: .quad 1b, 0, mark_semaphore\n"
			 ".asciz \"sample\", \"here\"\n"
			 ".ascii \"-8@%%rdi -4@$-7 1@%%ah 8@8+marked_words(%%rip) 8@-8(%%rsi,%%rcx,8) \"\n"
			 ".asciz \"8@%%fs:16\"\n"
			 "3: .balign 4\n"
			 ".popsection"
			 :
			 : "D"(n), "a"(0x1234), "S"(marked_words), "c"(1L));
}
