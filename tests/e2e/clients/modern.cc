// Uses what C++ needs of a loader: constructors, streams, exceptions and thread-local objects.
#include <atomic>
#include <iostream>
#include <stdexcept>

#include "checks.h"

namespace
{

struct tally {
	std::atomic<long> calls{ 0 }, caught{ 0 }, threads{ 0 };
};

tally total;

struct visitor {
	visitor() noexcept
	{
		total.threads++;
	}
	long calls = 0;
};

thread_local visitor own;

dr_probe_return_t count(dr_mcontext_t *context)
{
	try {
		if (static_cast<reg_t>(own.calls++) == context->rdi && context->rdi % 1000 == 0)
			throw std::runtime_error(std::string(100, 'x'));
		total.calls++;
	} catch (const std::exception &error) {
		total.caught += strlen(error.what()) == 100;
	}
	return DR_PROBE_RETURN_NORMAL;
}

void counting()
{
	probe_target(count);
	dr_register_exit_event(
		[] { std::cout << total.threads << ' ' << total.calls << ' ' << total.caught << '\n'; });
}

} // namespace

DR_EXPORT void dr_client_main(client_id_t id, int /*argc*/, const char *argv[])
{
	static const mode modes[] = { MODE(counting), {} };
	run_mode(modes, id, argv);
}
