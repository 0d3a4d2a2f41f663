// Where an instance of the service listens, and how packets go to and fro. All of it is inline, because the
// library adds no other names to a program than its own.
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "trace/client/protocol.h"
#include "trace/client/stylet_trace.h"

#define INSTANCE_VARIABLE "STYLET_TRACE_INSTANCE"

enum { MOST_INSTANCE_BYTES = 32, MOST_PASSED = 2 };

struct endpoint {
	char folder[sizeof((struct sockaddr_un){ 0 }.sun_path)];
	struct sockaddr_un address;
};

static inline const char *instance_or_default(const char *instance)
{
	instance = instance ? instance : secure_getenv(INSTANCE_VARIABLE);
	return instance && *instance ? instance : "default";
}

static inline bool is_instance_id(const char *text)
{
	size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
	return length > 0 && length <= MOST_INSTANCE_BYTES && !text[length];
}

// False if the path is too long for a socket.
static inline bool endpoint_locate(struct endpoint *endpoint, const char *instance)
{
	*endpoint = (struct endpoint){ .address.sun_family = AF_UNIX };
	const int room = sizeof(endpoint->folder);
	const char *runtime = secure_getenv("XDG_RUNTIME_DIR");
	int length = runtime && *runtime == '/'
			     ? snprintf(endpoint->folder, room, "%s/stylet", runtime)
			     : snprintf(endpoint->folder, room, "/tmp/stylet-%u", (unsigned)geteuid());
	return length < room &&
	       snprintf(endpoint->address.sun_path, room, "%s/%s.socket", endpoint->folder, instance) < room;
}

// Anyone may have made a name in /tmp first.
static inline bool is_private_folder(const struct stat *folder)
{
	return S_ISDIR(folder->st_mode) && folder->st_uid == geteuid() && !(folder->st_mode & 077);
}

static inline bool is_same_user(int connection, struct ucred *peer_ret)
{
	socklen_t size = sizeof(*peer_ret);
	return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, peer_ret, &size) == 0 &&
	       peer_ret->uid == geteuid();
}

static inline enum stylet_trace_result endpoint_connect(const char *instance, int *connection_ret)
{
	struct endpoint endpoint;
	struct stat folder;
	struct ucred peer;
	if (!is_instance_id(instance))
		return STYLET_TRACE_INVALID;
	if (!endpoint_locate(&endpoint, instance) || lstat(endpoint.folder, &folder) < 0)
		return STYLET_TRACE_NO_SERVICE;
	if (!is_private_folder(&folder))
		return STYLET_TRACE_REFUSED;
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return STYLET_TRACE_NO_RESOURCES;
	bool is_connected = TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&endpoint.address,
						       sizeof(endpoint.address))) == 0;
	if (is_connected && is_same_user(fd, &peer)) {
		*connection_ret = fd;
		return STYLET_TRACE_OK;
	}
	close(fd);
	return is_connected ? STYLET_TRACE_REFUSED : STYLET_TRACE_NO_SERVICE;
}

union passed_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(MOST_PASSED * sizeof(int))];
};

// False if the service has gone. Descriptors that did not come, as at the process's limit, are -1.
static inline bool endpoint_ask(int connection, struct request request, struct reply *reply_ret,
				int passed_ret[MOST_PASSED])
{
	passed_ret[0] = passed_ret[1] = -1;
	request.version = PROTOCOL_VERSION;
	if (TEMP_FAILURE_RETRY(send(connection, &request, sizeof(request), MSG_NOSIGNAL)) < 0)
		return false;
	union passed_space space;
	struct msghdr message = { .msg_iov = &(struct iovec){ reply_ret, sizeof(*reply_ret) },
				  .msg_iovlen = 1,
				  .msg_control = &space,
				  .msg_controllen = sizeof(space) };
	if (TEMP_FAILURE_RETRY(recvmsg(connection, &message, MSG_CMSG_CLOEXEC)) != sizeof(*reply_ret))
		return false;
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
		memcpy(passed_ret, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
	return true;
}

// Never waits. False if the client has gone, or reads no replies.
static inline bool endpoint_answer(int connection, struct reply reply, const int *passed, size_t passed_count)
{
	union passed_space space = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ &reply, sizeof(reply) }, .msg_iovlen = 1 };
	if (passed_count) {
		size_t size = passed_count * sizeof(int);
		space.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
						 .cmsg_level = SOL_SOCKET,
						 .cmsg_type = SCM_RIGHTS };
		memcpy(space.bytes + CMSG_LEN(0), passed, size);
		message.msg_control = &space;
		message.msg_controllen = CMSG_SPACE(size);
	}
	return sendmsg(connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}
