// A 32-bit program that reads its input to the end and exits with 7.
	.globl _start
_start:
	mov $4, %eax // write
	mov $1, %ebx
	mov $ready, %ecx
	mov $6, %edx
	int $0x80
1:	mov $3, %eax // read
	xor %ebx, %ebx
	mov %esp, %ecx
	mov $1, %edx
	int $0x80
	test %eax, %eax
	jg 1b
	mov $1, %eax // exit
	mov $7, %ebx
	int $0x80
ready:
	.ascii "ready\n"

	.section .note.GNU-stack, "", @progbits
