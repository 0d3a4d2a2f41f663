"""Counts a file's function entries with binutils, as a check on Stylet's own reading."""
import re

from support import tool_output

FRAME = re.compile(r" FDE cie=(\w+) pc=(\w+)\.\.(\w+)\n(?: +LOC .*\n\w+ (\S+)(.*))?")


def count_entries(path: str) -> int:
    """Unwind entries that start with CFA = rsp + 8, and are no PLT, signal frame or part of another function."""
    table = tool_output("readelf", "-wN", "-wF", path)
    cies = {offset: (augmentation, cfa, rules.split()) for offset, augmentation, cfa, rules in
            re.findall(r'(?m)^(\w+) \w+ \w+ CIE "(\w*)".*\n(?: +LOC .*\n\w+ (\S+)(.*))?', table)}
    plts = [range(int(start, 16), int(start, 16) + int(size, 16)) for size, start in
            re.findall(r" \.i?plt\S* +(\w+) +(\w+)", tool_output("objdump", "-h", path))]
    branches: dict[int, list[int]] = {}
    for source, target in re.findall(r"(?m)^ *(\w+):\tj(?!mp)\w+ +(?:0x)?([0-9a-f]+)\b",
                                     tool_output("objdump", "-d", "--no-show-raw-insn", path)):
        branches.setdefault(int(target, 16), []).append(int(source, 16))

    entries, previous = 0, range(0)
    for cie, start, end, cfa, rules in FRAME.findall(table):
        code = range(int(start, 16), int(end, 16))
        augmentation, first_cfa, first_rules = cies[cie]
        has_return_address = (cfa or first_cfa) == "rsp+8" and (rules.split() or first_rules)[-1:] == ["c-8"]
        # gcc describes a cold part right after its function, which branches to it.
        is_cold_part = code.start < previous.start and any(source in previous for address in code
                                                           for source in branches.get(address, ()))
        entries += (has_return_address and "S" not in augmentation and not is_cold_part
                    and not any(code.start in plt for plt in plts))
        previous = code
    return entries
