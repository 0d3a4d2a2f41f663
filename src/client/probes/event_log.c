#include <fcntl.h>
#include <inttypes.h>
#include <time.h>

#include "base/scoped.h"
#include "base/text.h"
#include "client/host/core/host.h"
#include "client/probes/probe.h"
#include "dr_api.h"

// The file is opened for each line, so the program never meets its descriptor and a child has its own.
void log_event(const struct probe *probe, uint64_t site, const char *action)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	scoped_memory char *name = text_printable(probe->name, "");
	scoped_memory char *line = text_format(
		"time=%ld.%06ld pid=%d tid=%d probe=%u site=%#" PRIx64 " action=%s name=%s", now.tv_sec,
		now.tv_nsec / 1000, getpid(), gettid(), probe->id, site, action, name);
	const char *folder = host.settings.options.logdir;
	if (folder) {
		scoped_memory char *path =
			text_format("%s/%s.%d.events", folder, host.program_name, getpid());
		scoped_fd file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0644);
		if (file >= 0 && dr_fprintf(file, "%s\n", line) > 0)
			return;
	}
	dr_fprintf(STDERR, "stylet: event: %s\n", line);
}
