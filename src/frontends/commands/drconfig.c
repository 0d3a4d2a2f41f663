#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/scoped.h"
#include "base/text.h"
#include "deploy/paths.h"
#include "deploy/registration.h"
#include "frontends/commands/messages.h"
#include "frontends/commands/request.h"
#include "frontends/hosted.h"

static const char usage[] =
	"usage: drconfig -reg NAME [FLAG | RUNTIME-OPTION]... [CLIENT]\n"
	"       drconfig -unreg NAME | -isreg NAME | -detach PID | -nudge NAME ID ARG\n"
	"\n"
	"Configures a program, for drinject and for when it is a child; or acts on processes that have\n"
	"clients. " CLIENT_USAGE;

static bool register_program(const struct request *request, const char *folder, const char *name,
			     struct error *err)
{
	const struct flags *flags = &request->flags;
	scoped_memory char *text = settings_text(&request->settings, err);
	if (!text || !(flags->nocheck ||
		       (check_root(request->root, err) && settings_check_clients(&request->settings, err))))
		return false;
	scoped_registration registration = { 0 };
	registration_start(&registration, request->root, false, !flags->norun);
	if (flags->use_alt_dll)
		lines_set(&registration.lines, CONFIG_ALTINJECT, *flags->use_alt_dll);
	scoped_memory char *path = text_format("%s/%s", folder, name);
	bool existed = access(path, F_OK) == 0;
	// Without -code_api, DynamoRIO itself would load no client from this file.
	if (!settings_add_text(&registration.settings, "-code_api", err) ||
	    !settings_add_text(&registration.settings, text, err) ||
	    !registration_write(&registration, folder, name, err))
		return false;
	scoped_memory char *warning = text_format("replaced the configuration in %s", path);
	if (existed)
		tell_warning(warning);
	tell_information("wrote %s", path);
	return true;
}

static bool print_registration(const char *folder, const char *name, struct error *err)
{
	scoped_lines lines = { 0 };
	if (!config_read(&lines, folder, name, err))
		return false;
	vector_each(line, &lines) {
		scoped_memory char *text = text_format("%s=%s", line->name, line->value);
		scoped_memory char *printable = text_printable(text, "");
		puts(printable);
	}
	return true;
}

static bool act_on_file(const struct request *request, struct error *err)
{
	const struct flags *flags = &request->flags;
	const char *program = *(flags->reg ?: flags->unreg ?: flags->isreg);
	if (!*basename(program))
		return fail(err, "\"%s\" is not a program's name", program);
	scoped_memory char *name = config_name(program, 0);
	scoped_memory char *folder = config_folder_of(flags->global != NULL, err);
	if (!folder)
		return false;
	if (flags->reg)
		return register_program(request, folder, name, err);
	return (flags->unreg ? config_remove(folder, name, err) : print_registration(folder, name, err)) ||
	       (err->number == ENOENT && fail(err, "%s is not registered in %s", program, folder));
}

static bool nudge(const struct flags *flags, struct error *err)
{
	char **words = flags->nudge_all ?: (flags->nudge ?: flags->nudge_pid) + 1;
	uint32_t client = client_id_argument(words[0]);
	uint64_t argument = nudge_argument(words[1]);
	unsigned timeout_ms =
		flags->nudge_timeout
			? (unsigned)decimal_argument("-nudge_timeout", *flags->nudge_timeout, 0, UINT_MAX)
			: 0;
	if (flags->nudge_pid)
		return nudge_process(pid_argument("-nudge_pid", *flags->nudge_pid), client, argument,
				     timeout_ms, err);
	int count;
	bool all_took_it =
		nudge_named(flags->nudge ? *flags->nudge : NULL, client, argument, timeout_ms, &count, err);
	tell_information("processes nudged: %d", count);
	return all_took_it &&
	       (count || fail(err, "no process%s%s runs a client", flags->nudge ? " named " : "",
			      flags->nudge ? *flags->nudge : ""));
}

static bool detach(const char *pid, struct error *err)
{
	pid_t hosted;
	return hosted_find(pid_argument("-detach", pid), &hosted, err) && host_detach(hosted, err);
}

int main(int count, char **arguments)
{
	(void)count;
	const struct request *request = request_read(DRCONFIG, arguments, usage);
	const struct flags *flags = &request->flags;
	int on_files = !!flags->reg + !!flags->unreg + !!flags->isreg;
	if (on_files + !!flags->detach + !!flags->nudge + !!flags->nudge_pid + !!flags->nudge_all != 1)
		quit_with_misuse(
			"give one of -reg, -unreg, -isreg, -detach, -nudge, -nudge_pid and -nudge_all");
	if (*request->program)
		quit_with_misuse("drconfig runs no program, so it has no use for %s", *request->program);
	if (!flags->reg && (flags->norun || request->settings.clients.count || request->settings.words.count))
		quit_with_misuse("clients, runtime options and -norun go with -reg");
	struct error err;
	if (!(on_files        ? act_on_file(request, &err)
	      : flags->detach ? detach(*flags->detach, &err)
			      : nudge(flags, &err)))
		quit_with_error(&err);
	quit_after_printing(0);
}
