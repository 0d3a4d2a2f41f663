#include "process/signal_frames.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

static void only_a_restorer_is_replaced(void **state)
{
	enum { OURS = 0x1234 };
	static const char restorer[16] = "\xb8\x0f\0\0\0\x0f\x05", other_code[16] = "\xc3";
	const uint64_t segments_of_a_live_frame = 0x002b000000000033;
	const uint64_t words[] = { (uint64_t)restorer, (uint64_t)other_code, segments_of_a_live_frame };
	int memory = proc_open(getpid(), "mem", O_RDWR);
	(void)state;
	for (size_t i = 0; i < COUNT(words); i++) {
		volatile uint64_t slot = words[i];
		signal_frame_take(
			memory, &(struct signal_frame){ .address = (uint64_t)&slot, .restorer = slot }, OURS);
		assert_int_equal(slot, i == 0 ? OURS : words[i]);
	}
	close(memory);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(only_a_restorer_is_replaced) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
