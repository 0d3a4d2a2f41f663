#include "control/perf_events.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/scoped.h"
#include "control/select/samples.h"

struct perf_descriptor {
	int fd;
	uint32_t number; // as in `sig_data`
};

static struct perf_event_attr attributes_for(uint32_t number)
{
	return (struct perf_event_attr){ .size = PERF_ATTR_SIZE_VER7,
					 .inherit = 1,
					 .inherit_thread = 1,
					 .remove_on_exec = 1,
					 .exclude_kernel = 1,
					 .exclude_hv = 1,
					 .sigtrap = 1,
					 .sig_data = PERF_TAG << 32 | number };
}

static struct perf_event_attr slot_attributes(uint32_t slot, uint64_t address, uint64_t length, uint64_t type)
{
	struct perf_event_attr attributes = attributes_for(slot);
	attributes.type = PERF_TYPE_BREAKPOINT;
	attributes.sample_period = 1;
	attributes.disabled = !type;
	attributes.bp_type = type ? (uint32_t)type : HW_BREAKPOINT_W;
	attributes.bp_addr = address;
	attributes.bp_len = length;
	return attributes;
}

static struct perf_event_attr sample_attributes(const struct sample_source *source, uint32_t trigger)
{
	struct perf_event_attr attributes = attributes_for(WATCH_SLOTS + trigger);
	attributes.type = source->type;
	attributes.config = source->config;
	attributes.sample_period = source->period;
	attributes.freq = source->is_frequency;
	return attributes;
}

static int open_event(struct perf_event_attr attributes, pid_t tid)
{
	return (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static const char *explain(int number, bool is_slot)
{
	switch (number) {
	case EACCES:
	case EPERM:
	case ENOSYS:
		return "perf events are forbidden here, by a seccomp filter as in most containers or by "
		       "kernel.perf_event_paranoid above 2";
	case ENOSPC:
		return "a debugger or the program itself is using the CPU's watch slots";
	case EMFILE:
		return "each thread takes descriptors, and there are too few; raise the limit with ulimit "
		       "-Hn";
	case ENOENT:
	case ENODEV:
	case EOPNOTSUPP:
		return is_slot ? "this machine has no watch slots" : "this machine has no such counter";
	case EINVAL:
		return "the kernel refuses this event";
	case EPROTONOSUPPORT:
		return "that takes Linux 5.19 or later";
	default:
		return strerror(number);
	}
}

static bool refuse(const struct probe_point *point, struct error *err)
{
	int number = errno;
	bool is_slot = !point || point->kind == POINT_WATCH;
	const char *cause = number == EINVAL && !is_slot && point->sample.is_frequency
				    ? "that is more often than kernel.perf_event_max_sample_rate allows; "
				      "choose a lower rate"
				    : explain(number, is_slot);
	fail(err, "cannot %s%s: %s%s", is_slot ? "set a watch" : "sample ", is_slot ? "" : point->text, cause,
	     is_slot ? "; --slow-watch does without, and is slower" : "");
	err->number = number;
	return false;
}

// An older one may open the events, and then kill a thread that gets a signal of theirs while it is blocked.
static bool is_kernel_too_old(void)
{
	struct utsname system;
	return uname(&system) == 0 && strverscmp(system.release, "5.19") < 0;
}

bool perf_events_can_open(const struct probe_point *point, struct error *err)
{
	struct perf_event_attr attributes = point->kind == POINT_SAMPLE ? sample_attributes(&point->sample, 0)
									: slot_attributes(0, 0, 1, 0);
	attributes.disabled = 1;
	if (is_kernel_too_old()) {
		errno = EPROTONOSUPPORT;
		return refuse(point, err);
	}
	scoped_fd fd = open_event(attributes, 0);
	return fd >= 0 || refuse(point, err);
}

static bool is_off(const struct selection *selection, const struct probe_point *point)
{
	return selection->progress[point - selection->script->points.items].is_off;
}

void perf_events_drop_missing(struct selection *selection)
{
	struct error ignored;
	for (size_t i = 0; i < selection->script->points.count; i++) {
		const struct probe_point *point = &selection->script->points.items[i];
		if (point->kind == POINT_SAMPLE && point->optional && !perf_events_can_open(point, &ignored))
			selection->progress[i].is_off = true;
	}
}

// Each kind of fault is also a page fault, at the same instruction.
static void warn_of_overlap(const struct selection *selection, notice_sink *warn)
{
	const struct probe_point *leaders[SAMPLE_COUNTERS], *any = NULL, *some = NULL;
	samples_find_leaders(selection, leaders);
	for (size_t i = 0; i < SAMPLE_COUNTERS; i++) {
		const struct sample_source *source = leaders[i] ? &leaders[i]->sample : NULL;
		if (!source || source->type != PERF_TYPE_SOFTWARE)
			continue;
		if (source->config == PERF_COUNT_SW_PAGE_FAULTS)
			any = leaders[i];
		if (source->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
		    source->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ)
			some = leaders[i];
	}
	if (any && some)
		notice(warn,
		       "warning: a fault that is due to both %s and %s fires only one; use them in separate "
		       "runs",
		       any->text, some->text);
}

bool perf_events_check(const struct selection *selection, notice_sink *warn, struct error *err)
{
	warn_of_overlap(selection, warn);
	const struct script *script = selection->script;
	vector_each(point, &script->points) {
		struct error cause;
		bool is_needed = point->kind == POINT_SAMPLE
					 ? !is_off(selection, point)
					 : point->kind == POINT_WATCH && script->watch_slots;
		if (is_needed && !perf_events_can_open(point, &cause))
			return script_fail_at(script, point->place, err, "%s", cause.message);
	}
	return true;
}

static bool add(struct perf_events *events, struct perf_event_attr attributes, pid_t tid)
{
	int fd = open_event(attributes, tid);
	if (fd >= 0)
		vector_push(&events->descriptors,
			    (struct perf_descriptor){ fd, (uint32_t)attributes.sig_data });
	return fd >= 0 || errno == ESRCH;
}

bool perf_events_add_thread(struct perf_events *events, const struct selection *selection, pid_t tid,
			    struct error *err)
{
	const struct script *script = selection->script;
	for (uint32_t slot = 0; slot < script->watch_slots; slot++)
		if (!add(events, slot_attributes(slot, 0, 1, 0), tid))
			return refuse(NULL, err);
	events->slot_count = script->watch_slots;
	if (!script_has_points(script, POINT_SAMPLE))
		return true;
	const struct probe_point *leaders[SAMPLE_COUNTERS];
	samples_find_leaders(selection, leaders);
	uint32_t trigger = 0;
	vector_each(point, &script->points) {
		if (point->kind == POINT_SAMPLE && point == leaders[sample_counter(&point->sample)] &&
		    !add(events, sample_attributes(&point->sample, trigger), tid))
			return refuse(point, err);
		trigger += is_trigger_point(point);
	}
	return true;
}

bool perf_events_set_slot(const struct perf_events *events, uint64_t slot, uint64_t address, uint64_t length,
			  uint64_t type)
{
	if (slot >= events->slot_count || (type && type != HW_BREAKPOINT_W && type != HW_BREAKPOINT_RW))
		return false;
	bool ok = true;
	vector_each(descriptor, &events->descriptors) {
		struct perf_event_attr attributes = slot_attributes((uint32_t)slot, address, length, type);
		if (descriptor->number == slot)
			ok &= ioctl(descriptor->fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &attributes) == 0;
	}
	return ok;
}

void perf_events_stop(struct perf_events *events)
{
	events->slot_count = 0;
	vector_each(descriptor, &events->descriptors)
		ioctl(descriptor->fd, PERF_EVENT_IOC_DISABLE, 0);
}

uint64_t perf_events_close(struct perf_events *events)
{
	uint64_t hits = 0;
	vector_each(descriptor, &events->descriptors) {
		uint64_t count;
		if (descriptor->number < WATCH_SLOTS &&
		    read(descriptor->fd, &count, sizeof(count)) == sizeof(count))
			hits += count;
		close(descriptor->fd);
	}
	vector_free(&events->descriptors);
	events->slot_count = 0;
	return hits;
}
