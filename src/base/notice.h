// Warnings on their way to the user.
#pragma once

// Takes one line, without its newline. It may hold text from a probed process, and may come from any thread.
typedef void notice_sink(const char *text);

void notice(notice_sink *sink, const char *format, ...) __attribute__((format(printf, 2, 3)));
