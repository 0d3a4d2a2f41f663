"""All that is measured, in the table's order."""
from collections.abc import Callable, Iterator
from functools import partial

from attaching import attach_pause, redis_histogram
from cache import code_cache, code_cache_start
from children import followed_children
from clients import callbacks, client_start_up, rest_of_program
from constraints import failing_caller, profile_slowdown
from instrumented import instrumented
from leaks import leaks
from measure import Bench, Row
from recording import recording, stock_recordings
from scale import scale
from scripts import ARRAY, BOTH, ENTRY, LATENCY, hit_cost, memory, start_up, stock_programs, two_threads
from variables import pointer_chain, start_up_with_variables
from watches import watches

SECTIONS: dict[str, dict[str, Callable[[Bench], Iterator[Row]]]] = {
    "Scripts": {
        "entry": partial(hit_cost, ENTRY, 1.5),
        "return": partial(hit_cost, BOTH, 4),
        "latency": partial(hit_cost, LATENCY, 1.6, against_rdtsc=True),
        "array": partial(hit_cost, ARRAY, 8),
        "threads": two_threads,
        "chain": pointer_chain,
        "caller": failing_caller,
        "stock": stock_programs,
        "redis": redis_histogram,
    },
    "Starting and attaching": {
        "start": start_up,
        "start-variables": start_up_with_variables,
        "memory": memory,
        "pause": attach_pause,
    },
    "Watches, samples and leaks": {"watch": watches, "profile": profile_slowdown, "leaks": leaks},
    "The recorder": {"record": recording, "record-stock": stock_recordings},
    "C clients on the patch engine": {
        "client": callbacks,
        "client-rest": rest_of_program,
        "client-start": client_start_up,
        "children": followed_children,
    },
    "The code cache": {"cache": code_cache, "cache-start": code_cache_start, "instrumented": instrumented},
    "At ten times the size": {"scale": scale},
}
ROWS = {name: rows for section in SECTIONS.values() for name, rows in section.items()}
