// What the drdecode library has in place of a host.
#include <stdio.h>
#include <stdlib.h>

#include "client/host/core/heap.h"
#include "client/host/core/host.h"
#include "client/ir/internal.h"
#include "dr_tools.h"

void *heap_allocate(size_t size)
{
	return malloc(size);
}

void heap_free(void *block)
{
	free(block);
}

void host_misuse(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	fputs("drdecode: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	exit(125);
}

reg_t ir_program_segment_base(reg_id_t segment)
{
	return own_segment_base(segment);
}

dr_disasm_flags_t ir_syntax_option(void)
{
	return DR_DISASM_DR;
}

void *dr_standalone_init(void)
{
	return GLOBAL_DCONTEXT;
}

void dr_standalone_exit(void)
{
}

ssize_t dr_write_file(file_t f, const void *buf, size_t count)
{
	return write(f, buf, count);
}

file_t dr_get_stdout_file(void)
{
	return STDOUT_FILENO;
}

file_t dr_get_stderr_file(void)
{
	return STDERR_FILENO;
}
