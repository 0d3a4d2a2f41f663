#include "client/inject/parcel.h"

#include <fcntl.h>
#include <string.h>

#include "base/scoped.h"
#include "process/procfs.h"

size_t parcel_size(const struct host_order *wanted)
{
	return boot_image.size + sizeof(struct boot_order) + 2 * strlen(wanted->root) + sizeof(HOST_PROGRAM) +
	       strlen(wanted->options) + strlen(wanted->config_folder) + 3;
}

static uint32_t add_text(struct boot_order *order, const char *text, const char *ending)
{
	uint32_t offset = order->size;
	char *start = (char *)order + offset;
	order->size += (uint32_t)(stpcpy(stpcpy(start, text), ending) + 1 - start);
	return offset;
}

struct boot_order *parcel_fill(void *parcel, const struct host_order *wanted, enum boot_reason reason,
			       pid_t pid)
{
	struct boot_order *order = mempcpy(parcel, &boot_image, boot_image.size);
	*order = (struct boot_order){ .size = sizeof(*order),
				      .reason = reason,
				      .failure_status = wanted->failure_status,
				      .ptracer = wanted->ptracer };
	order->host_path = add_text(order, wanted->root, HOST_PROGRAM);
	order->root = add_text(order, wanted->root, "");
	order->options = add_text(order, wanted->options, "");
	order->config_folder = add_text(order, wanted->config_folder, "");
	size_t size = 0;
	scoped_memory char *auxiliary = reason == BOOT_AT_EXEC ? NULL : proc_read(pid, "auxv", &size);
	if (auxiliary)
		memcpy(order->auxiliary, auxiliary,
		       size < sizeof(order->auxiliary) ? size : sizeof(order->auxiliary));
	return order;
}
