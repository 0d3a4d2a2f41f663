#include "control/input.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

void input_open(struct input *input)
{
	*input = (struct input){ .is_open = true };
	if (tcgetattr(STDIN_FILENO, &input->former) != 0)
		return;
	// In the background, touching the terminal would stop Stylet.
	input->is_open = tcgetpgrp(STDIN_FILENO) == getpgrp();
	struct termios by_key = input->former;
	by_key.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	by_key.c_cc[VMIN] = 1;
	input->has_changed_terminal = input->is_open && tcsetattr(STDIN_FILENO, TCSANOW, &by_key) == 0;
}

void input_close(struct input *input)
{
	if (input->has_changed_terminal)
		tcsetattr(STDIN_FILENO, TCSANOW, &input->former);
	*input = (struct input){ 0 };
}

size_t input_read(struct input *input, unsigned char *bytes, size_t most)
{
	if (!input->is_open || poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 0) <= 0)
		return 0;
	ssize_t length = read(STDIN_FILENO, bytes, most);
	input->is_open = length > 0 || (length < 0 && (errno == EINTR || errno == EAGAIN));
	return length > 0 ? (size_t)length : 0;
}
