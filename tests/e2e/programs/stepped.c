// A function whose first instruction heads a loop, and which keeps values in the red zone and in the flags.
#include <stdio.h>

long stepped(long rounds, const char *end_of_text);

__asm__(".text\n"
	".globl stepped\n"
	".type stepped, @function\n"
	"stepped: .cfi_startproc\n"
	"thrice_1: dec %rdi\n"
	"thrice_2: jnz stepped\n"
	"once_1: mov %rsp, %r8\n"
	"once_2: movq $1000, -8(%rsp)\n"
	"once_3: movq $200, -128(%rsp)\n"
	"once_4: xor %eax, %eax\n"
	"once_5: std\n"
	"once_6: lodsb\n"
	"once_7: lodsb\n"
	"once_8: cld\n"
	"once_9: stc\n"
	"once_10: adc -8(%rsp), %rax\n"
	"once_11: jnc once_12\n"
	"never_1: nop\n"
	"once_12: add -128(%rsp), %rax\n"
	"once_13: ret\n"
	".cfi_endproc\n"
	".size stepped, . - stepped\n");

int main(void)
{
	printf("%ld\n", stepped(3, &"\1\2\3"[1]));
}
