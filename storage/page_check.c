/* page_check.c - page checks by format. PP_CHECKSUM is stored on disk: docs/formats.md fixes every byte. */
#include "storage/page_check.h"

#include "pinpool.h"
#include "storage/postgres_page.h"
#include "storage/xxh3.h"

#include <endian.h>
#include <string.h>

bool
page_is_all_zeros(const void *page, size_t page_bytes)
{
    const unsigned char *bytes = page;

    return bytes[0] == 0 && memcmp(bytes, bytes + 1, page_bytes - 1) == 0;
}

/* In the byte order of the disk. */
static uint64_t
trailer_for(const void *page, size_t page_bytes, uint64_t block)
{
    return htole64(xxh3(page, page_bytes - PAGE_CHECKSUM_BYTES, block));
}

static const char *
check_trailer(const unsigned char *page, size_t page_bytes, uint64_t block)
{
    uint64_t stored;

    memcpy(&stored, page + page_bytes - sizeof stored, sizeof stored);
    return stored == trailer_for(page, page_bytes, block) ? NULL : "wrong checksum";
}

const char *
page_check(unsigned format, const void *page, size_t page_bytes, uint64_t block)
{
    /* In both formats, zeros are a page that was allocated and never written. */
    if (!(format & (PP_CHECKSUM | PP_POSTGRES)) || page_is_all_zeros(page, page_bytes))
        return NULL;
    if (format & PP_POSTGRES)
        return postgres_page_check(page, (uint32_t) block);
    return check_trailer(page, page_bytes, block);
}

void
page_seal(void *page, size_t page_bytes, uint64_t block)
{
    uint64_t trailer = trailer_for(page, page_bytes, block);

    memcpy((unsigned char *) page + page_bytes - sizeof trailer, &trailer, sizeof trailer);
}
