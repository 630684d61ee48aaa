"""Prints the nanoseconds that a cached read of one page takes, with the loop round it. See python.c."""

import os
import random
import sys
import time

import pinpool

PAGE = 8192
BATCH = 4096


def main(who: str, directory: str, name: str, pages: int, stamp_offset: int, duration_ns: int, seed: int) -> None:
    offsets = [PAGE * block for block in random.Random(seed).choices(range(pages), k=BATCH)]
    file = pinpool.connect(directory, start=False).open(name) if who == "pinpool" else None
    fd = os.open(f"{directory}/{name}", os.O_RDONLY)
    for block in range(pages):
        page = file.pread(PAGE, block * PAGE) if file else os.pread(fd, PAGE, block * PAGE)
        if int.from_bytes(page[stamp_offset : stamp_offset + 4], sys.byteorder) != block:
            sys.exit(f"block {block} has another's stamp")

    reads, start = 0, time.monotonic_ns()
    while (elapsed := time.monotonic_ns() - start) < duration_ns or reads == 0:
        if file:
            for offset in offsets:
                file.pread(PAGE, offset)
        else:
            for offset in offsets:
                os.pread(fd, PAGE, offset)
        reads += BATCH
    print(elapsed / reads)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], *map(int, sys.argv[4:]))
