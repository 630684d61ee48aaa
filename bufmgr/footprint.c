/* footprint.c - what each process shows of its holdings. */
#include "bufmgr/footprint.h"

#include "shmem/spinlock.h"

#include <string.h>

static uint32_t
regions(const struct bufmgr *self)
{
    return (uint32_t) divide_up(self->descriptors, REGION_BUFFERS);
}

static size_t
stride(const struct bufmgr *self)
{
    return round_up(regions(self), CACHE_LINE / sizeof(uint32_t));
}

void
footprint_layout(struct bufmgr *self, struct layout *layout)
{
    self->footprints = layout_region(layout, self->member->slot_count, sizeof *self->footprints);
    self->all_region_pins =
        layout_region(layout, self->member->max_backends, stride(self) * sizeof(uint32_t));
}

uint32_t *
footprint_region_pins(const struct bufmgr *self, uint32_t slot)
{
    return self->all_region_pins + slot * stride(self);
}

buffer_id
footprint_next_pin(const struct bufmgr *self, uint32_t slot, buffer_id first)
{
    const uint32_t *pins = footprint_region_pins(self, slot);
    struct holder holder = holder_of(&self->holders, slot);

    for (buffer_id buffer = first; buffer < self->descriptors; buffer++) {
        if (!pins[buffer / REGION_BUFFERS])
            buffer |= REGION_BUFFERS - 1;
        else if (!word_load(holder_word(holder, buffer)))
            buffer |= OBJECTS_IN_WORD - 1;
        else if (holder_has(holder, buffer, HOLDS_PIN))
            return buffer;
    }
    return NO_BUFFER;
}

void
footprint_reclaim(const struct bufmgr *self, uint32_t slot)
{
    struct footprint *footprint = &self->footprints[slot];

    spinlock_reclaim(&bufmgr_descriptor(self, (buffer_id) word_load(&footprint->header))->state, slot);
    word_store(&footprint->passing, ((word_load(&footprint->passing) >> 32) + 1) << 32);
    if (slot < self->member->max_backends)
        memset(footprint_region_pins(self, slot), 0, regions(self) * sizeof(uint32_t));
}

/*
 * A call that passes through the file may belong to a backend that also holds this page for longer. If it is
 * waiting for the lock of another page, which the caller of the truncate might hold, we must not wait for it.
 * If the mark moves while we look, the pin may have been that of a call which has come and gone.
 */
static bool
pins_for_long(const struct bufmgr *self, uint32_t slot, buffer_id buffer, file_id file)
{
    const AO_t *passing = &self->footprints[slot].passing;
    AO_t mark = word_load(passing);
    wait_key wanted = word_load(&self->member->slots[slot].wanted);
    bool waits_elsewhere =
        wait_is_for_page(wanted) && (buffer_id) wanted != buffer && !bufmgr_is_end(self, (buffer_id) wanted);

    return ((file_id) mark - 1 != file || waits_elsewhere) &&
           holders_include(&self->holders, buffer, HOLDS_PIN, slot) && word_load(passing) == mark &&
           word_load(&self->member->slots[slot].wanted) == wanted;
}

bool
footprint_has_pin(const struct bufmgr *self, buffer_id buffer)
{
    for (uint32_t slot = 0; slot < word_load(&self->member->roster->slots_used); slot++)
        if (holders_include(&self->holders, buffer, HOLDS_PIN, slot))
            return true;
    return false;
}

bool
footprint_has_lasting_pin(const struct bufmgr *self, buffer_id buffer, file_id file)
{
    for (uint32_t slot = 0; slot < word_load(&self->member->roster->slots_used); slot++)
        if (pins_for_long(self, slot, buffer, file))
            return true;
    return false;
}
