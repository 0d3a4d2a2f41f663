// Tables of scripts, each with exactly what it should give.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "script/compile.h"
#include "script/compiled/script.h"

// Last, because it makes fail() a macro.
#include <cmocka.h>

struct example {
	const char *script, *want;
	const char *options; // arguments, -DNAME=VALUE and -GNAME=VALUE, between spaces
};

#define BEGIN(body) "probe begin { " body " }"
#define ON_ENTRY(body) "probe process.function(\"f\") { " body " }"
#define ON_RETURN(body) "probe process.function(\"f\").return { " body " }"

// Each of these gives text to be freed. A script that does not compile gives its message.
typedef char *observer(const struct example *example);

// Runs the begin probes, one pretended call (see pretend.h), each timer once, and the end or error probes.
// Gives what they print, with "failed: " and the message after an error.
char *output_of(const struct example *example);
// The whole error, or the warnings.
char *messages_of(const struct example *example);
// The first line of that, without the file's name.
char *complaint_of(const struct example *example);

// `describe` writes what it wants to say about the compiled script.
char *observe(const struct example *example, void (*describe)(struct script *script, FILE *out));

void check_examples(observer *observed, const struct example *examples, size_t count);

#define EXAMPLES(name, observed, ...)                                 \
	static void name(void **state)                                \
	{                                                             \
		(void)state;                                          \
		static const struct example rows[] = { __VA_ARGS__ }; \
		check_examples(observed, rows, COUNT(rows));          \
	}
