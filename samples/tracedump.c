// Prints the file that -tracedump_binary writes, whose layout is in dr_fragments.h. This is a program of its
// own, which uses the disassembler with no runtime.
//
//     drrun -tracedump_binary -tracedump_origins -logdir . -c libbbcount.so -- ls
//     tracedump FILE
#ifndef DYNAMORIO_STANDALONE
#define DYNAMORIO_STANDALONE
#endif

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "dr_api.h"

enum { LARGEST_CODE = 1 << 24 };

static FILE *in;
static const char *path;

static void take(void *to, size_t size)
{
	if (size && fread(to, size, 1, in) != 1)
		errx(1, "%s ends in the middle of a trace", path);
}

// Reads code and prints it as if it were at `address`.
static void print_code(app_pc address, int size)
{
	if (size < 0 || size > LARGEST_CODE)
		errx(1, "%s is damaged", path);
	byte *code = calloc((size_t)size + MAX_INSTR_LENGTH, 1);
	if (!code)
		err(1, "cannot hold %d bytes of code", size);
	take(code, (size_t)size);
	for (byte *pc = code, *next; pc < code + size; pc = next ? next : pc + 1) {
		char line[512];
		next = disassemble_to_buffer(GLOBAL_DCONTEXT, pc, address + (pc - code), true, true, line,
					     sizeof(line), NULL);
		fputs(line, stdout);
	}
	free(code);
}

static void print_trace(const tracedump_trace_header_t *trace)
{
	printf("trace %d, for %p\n", trace->frag_id, (void *)trace->tag);
	for (uint i = 0; i < trace->num_bbs; i++) {
		app_pc tag;
		int size;
		take(&tag, sizeof(tag));
		take(&size, sizeof(size));
		printf(" block %u, of the program:\n", i);
		print_code(tag, size);
	}
	for (int i = 0; i < trace->num_exits; i++) {
		tracedump_stub_data_t exit;
		take(&exit, STUB_DATA_FIXED_SIZE);
		printf(" exit %d, at +%d, to %p\n", i, exit.cti_offs, (void *)exit.target);
	}
	printf(" %d bytes in the cache, entered at +%d:\n", trace->code_size, trace->entry_offs);
	print_code(trace->cache_start_pc, trace->code_size);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: tracedump FILE");
	path = argv[1];
	if (!(in = fopen(path, "rb")))
		err(1, "cannot read %s", path);
	tracedump_file_header_t header;
	if (fread(&header, sizeof(header), 1, in) != 1 || header.version != _USES_DR_VERSION_ ||
	    header.linkcount_size)
		errx(1, "%s is not a file from -tracedump_binary", path);
	for (int c; (c = getc(in)) != EOF;) {
		tracedump_trace_header_t trace;
		ungetc(c, in);
		take(&trace, sizeof(trace));
		print_trace(&trace);
	}
	return fclose(stdout) != 0;
}
