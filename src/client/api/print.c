// The dr_printf() family, over the C library's.
#include <string.h>

#include "client/api/services.h"
#include "client/host/core/format.h"
#include "dr_ir_disassemble.h"

void dr_printf(const char *fmt, ...)
{
	require(fmt, "the format is NULL");
	va_list arguments;
	va_start(arguments, fmt);
	dr_vfprintf(STDOUT, fmt, arguments);
	va_end(arguments);
}

void dr_messagebox(const char *fmt, ...)
{
	require(fmt, "the format is NULL");
	va_list arguments;
	va_start(arguments, fmt);
	scoped_formatted out;
	format_text(&out, fmt, arguments);
	va_end(arguments);
	if (!out.text)
		return;
	if (!out.length || out.text[out.length - 1] != '\n')
		out.text[out.length++] = '\n';
	dr_write_file(STDERR, out.text, out.length);
}

int dr_vsnprintf(char *buf, size_t max, const char *fmt, va_list ap)
{
	require(fmt && (buf || !max), "the buffer or the format is NULL");
	scoped_formatted out;
	format_text(&out, fmt, ap);
	if (out.text && max)
		memcpy(buf, out.text, out.length < max ? out.length + 1 : max);
	return out.text && out.length <= max ? (int)out.length : -1;
}

int dr_snprintf(char *buf, size_t max, const char *fmt, ...)
{
	require(fmt && (buf || !max), "the buffer or the format is NULL");
	va_list arguments;
	va_start(arguments, fmt);
	int length = dr_vsnprintf(buf, max, fmt, arguments);
	va_end(arguments);
	return length;
}

int dr_sscanf(const char *str, const char *fmt, ...)
{
	require(str && fmt, "the text or the format is NULL");
	va_list arguments;
	va_start(arguments, fmt);
	int stored = vsscanf(str, fmt, arguments);
	va_end(arguments);
	return stored < 0 ? 0 : stored;
}

const char *dr_get_token(const char *str, char *buf, size_t buflen)
{
	static const char SPACES[] = " \t\r\n";
	require(buf && buflen, "there is no buffer");
	if (!str || !*(str += strspn(str, SPACES)))
		return NULL;
	char quote[2] = { strchr("'\"`", *str) ? *str++ : 0 };
	size_t length = strcspn(str, quote[0] ? quote : SPACES);
	*(char *)mempcpy(buf, str, length < buflen ? length : buflen - 1) = 0;
	return str + length + (quote[0] && str[length]);
}

void dr_print_instr(void *drcontext, file_t f, instr_t *instr, const char *msg)
{
	dr_fprintf(f, "%s " PFX " ", msg, instr_get_app_pc(instr));
	instr_disassemble(drcontext, instr, f);
	dr_fprintf(f, "\n");
}

void dr_print_opnd(void *drcontext, file_t f, opnd_t opnd, const char *msg)
{
	dr_fprintf(f, "%s ", msg);
	opnd_disassemble(drcontext, opnd, f);
	dr_fprintf(f, "\n");
}
