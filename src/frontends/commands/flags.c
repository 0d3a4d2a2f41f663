#include "frontends/commands/flags.h"

#include <ctype.h>
#include <stddef.h>
#include <string.h>

#include "base/memory.h"
#include "base/scoped.h"
#include "frontends/commands/messages.h"

enum { ALL = DRRUN | DRCONFIG | DRINJECT, SETTERS = DRRUN | DRCONFIG, STARTERS = DRRUN | DRINJECT };

#define AT(field) offsetof(struct flags, field)

static const struct flag {
	const char *name, *values;
	unsigned commands;
	size_t offset;
	const char *help; // NULL for another spelling
} table[] = {
	// clang-format off
	{ "-reg", "NAME", DRCONFIG, AT(reg), "write the configuration of programs with this base name" },
	{ "-unreg", "NAME", DRCONFIG, AT(unreg), "remove it" },
	{ "-isreg", "NAME", DRCONFIG, AT(isreg), "print it" },
	{ "-norun", "", DRCONFIG, AT(norun), "with -reg: do not follow children into the program" },
	{ "-global", "", DRCONFIG, AT(global), "use /etc/dynamorio, and not the user's folder" },
	{ "-detach", "PID", DRCONFIG, AT(detach), "take the clients out of a process" },
	{ "-nudge", "NAME ID ARG", DRCONFIG, AT(nudge), "nudge each process of a program; ID and ARG are hexadecimal" },
	{ "-nudge_pid", "PID ID ARG", DRCONFIG, AT(nudge_pid), "nudge one process" },
	{ "-nudge_all", "ID ARG", DRCONFIG, AT(nudge_all), "nudge each process that has clients" },
	{ "-nudge_timeout", "MS", DRCONFIG, AT(nudge_timeout), "how long to wait for each nudge" },
	{ "-client", "PATH ID OPTIONS", SETTERS, AT(client), "a client and its hexadecimal id; an earlier one has priority" },
	{ "-ops", "OPTIONS", SETTERS, AT(ops), "runtime options as one word" },
	{ "-tool_dir", "FOLDER", ALL, AT(tool_dir), "where -t looks for tool files" },
	{ "-attach", "PID", STARTERS, AT(attach), "enter a running process, and wait until it ends" },
	{ "-s", "SECONDS", STARTERS, AT(seconds), "kill the program after this time, and exit with 9" },
	{ "-m", "MINUTES", STARTERS, AT(minutes), "the same" },
	{ "-h", "HOURS", STARTERS, AT(hours), "the same" },
	{ "-killpg", "", STARTERS, AT(killpg), "give the program a process group, and kill all of that" },
	{ "-no_wait", "", STARTERS, AT(no_wait), "return once the program has started" },
	{ "-exit0", "", STARTERS, AT(exit0), "exit with 0, whatever the program does" },
	{ "-pidfile", "FILE", STARTERS, AT(pidfile), "write the program's pid there" },
	{ "-stats", "", STARTERS, AT(stats), "print the time, memory and counters at the end" },
	{ "-mem", "", STARTERS, AT(mem), "print the time and memory at the end" },
	{ "-no_inject", "", STARTERS, AT(no_inject), "only configure, for a program that links the runtime; also -static" },
	{ "-noinject", "", STARTERS, AT(no_inject), NULL },
	{ "-static", "", STARTERS, AT(no_inject), NULL },
	{ "-logdir", "FOLDER", ALL, AT(logdir), "where logs go; it must exist" },
	{ "-root", "FOLDER", ALL, AT(root), "use another installation; also -dr_home" },
	{ "-dr_home", "FOLDER", ALL, AT(root), NULL },
	{ "-use_dll", "LIBRARY", ALL, AT(use_dll), "use the installation that this libdynamorio.so is in" },
	{ "-use_alt_dll", "LIBRARY", SETTERS, AT(use_alt_dll), "the runtime for 32-bit children; stored, and never loaded" },
	{ "-nocheck", "", ALL, AT(nocheck), "do not check first that the clients and the installation exist" },
	{ "-verbose", "", ALL, AT(verbose), "say what is done; also -v" },
	{ "-v", "", ALL, AT(verbose), NULL },
	{ "-quiet", "", ALL, AT(quiet), "print no warnings" },
	{ "-version", "", ALL, AT(version), "print the version" },
	{ "-help", "", ALL, AT(help), "print this" },
	{ "--help", "", ALL, AT(help), NULL },
	{ "-debug", "", ALL, AT(debug), "nothing to choose: the one build checks and can log" },
	{ "-64", "", ALL, AT(no_effect), "nothing to choose: -32 is refused" },
	{ "-32", "", ALL, AT(bits_32), NULL },
	{ "-skip_syscall", "", STARTERS, AT(no_effect), "nothing to choose: an attach neither waits for a system call nor fails it" },
	{ "-early", "", STARTERS, AT(no_effect), "nothing to choose, nor with -late, -use_ptrace, -force, -takeovers N\n"
		"                              and -takeover_sleep: there is one way in, and it takes every thread" },
	{ "-late", "", STARTERS, AT(no_effect), NULL },
	{ "-use_ptrace", "", STARTERS, AT(no_effect), NULL },
	{ "-force", "", STARTERS, AT(no_effect), NULL },
	{ "-takeovers", "N", STARTERS, AT(no_effect), NULL },
	{ "-takeover_sleep", "", STARTERS, AT(no_effect), NULL },
	// clang-format on
};

static int value_count(const struct flag *flag)
{
	int count = *flag->values != 0;
	for (const char *at = flag->values; *at; at++)
		count += *at == ' ';
	return count;
}

int flag_read(struct flags *flags, enum command command, char **words)
{
	const char *name = words[0];
	if (strcmp(name, "-h") == 0 && !(words[1] && isdigit((unsigned char)*words[1])))
		name = "-help";
	if (strncmp(name, "-syswide", 8) == 0 || strcmp(name, "-list") == 0)
		quit_with_misuse("%s is for Windows only", name);
	for (const struct flag *flag = table; flag < table + COUNT(table); flag++) {
		if (strcmp(name, flag->name) != 0)
			continue;
		// For drconfig, that is the runtime option.
		if (command == DRCONFIG && flag->offset == AT(stats))
			return 0;
		if (!(flag->commands & command))
			quit_with_misuse("%s is a flag of %s", name,
					 flag->commands & DRRUN ? "drrun" : "drconfig");
		for (int i = 1; i <= value_count(flag); i++)
			if (!words[i])
				quit_with_misuse("%s needs %s", name, flag->values);
		*(char ***)((char *)flags + flag->offset) = words + 1;
		return 1 + value_count(flag);
	}
	return 0;
}

void flags_print(enum command command)
{
	for (const struct flag *flag = table; flag < table + COUNT(table); flag++) {
		scoped_memory char *form = text_format("%s %s", flag->name, flag->values);
		if (flag->help && (flag->commands & command))
			printf("  %-27s %s\n", form, flag->help);
	}
}
