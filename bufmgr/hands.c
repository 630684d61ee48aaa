/* hands.c - the map of protected buffers, and the two hands. */
#include "bufmgr/bufmgr.h"
#include "bufmgr/history.h"

enum {
    LONGEST_BATCH = 32,
    PROTECTED_STRETCH = 256,
    FARTHEST_PEEK = 512,
    /* A search for empty buffers takes a lap, so it is worth it once one in so many on probation is empty. */
    VACANCY_WORTH_A_SEARCH = 16,
};

void
hands_layout(struct bufmgr *self, struct layout *layout)
{
    self->clock = layout_region(layout, 1, sizeof *self->clock);
    self->protected_map = layout_region(layout, divide_up(self->capacity, 64), sizeof(AO_t));
}

/* ---- The map ---- */

static AO_t
bit_of(buffer_id buffer)
{
    return (AO_t) 1 << buffer % 64;
}

bool
hands_is_protected(const struct bufmgr *self, buffer_id buffer)
{
    return AO_load(&self->protected_map[buffer / 64]) & bit_of(buffer);
}

/* False if it was so already. */
static bool
change_bit(const struct bufmgr *self, buffer_id buffer, bool protected)
{
    if (hands_is_protected(self, buffer) == protected)
        return false;
    if (protected)
        word_set(&self->protected_map[buffer / 64], bit_of(buffer));
    else
        word_clear(&self->protected_map[buffer / 64], bit_of(buffer));
    return true;
}

void
hands_set_protected(struct bufmgr *self, buffer_id buffer, bool protected)
{
    if (change_bit(self, buffer, protected))
        self->share.promotions += protected ? 1 : -1;
}

void
hands_note_vacated(const struct bufmgr *self, buffer_id buffer)
{
    if (change_bit(self, buffer, false))
        word_add(&self->clock->protected, (AO_t) -1);
    word_add(&self->clock->vacated, 1);
}

static uint32_t
count_protected(const struct bufmgr *self)
{
    uint32_t count = 0;

    for (buffer_id first = 0; first < self->buffers; first += 64) {
        AO_t past_the_end = self->buffers - first < 64 ? ~(bit_of(self->buffers) - 1) : 0;

        count += (uint32_t) __builtin_popcountl(AO_load(&self->protected_map[first / 64]) & ~past_the_end);
    }
    return count;
}

static struct stretch
stretch_of(const struct bufmgr *self, uint64_t from, uint64_t to)
{
    return (struct stretch){.next = from, .end = to, .buffer = (buffer_id) (from % self->buffers)};
}

/* Moves just past the stretch's next buffer of that kind, and returns it; or to its end, with NO_BUFFER. */
static ALWAYS_INLINE buffer_id
stretch_take(const struct bufmgr *self, struct stretch *stretch, bool protected)
{
    while (stretch->next < stretch->end) {
        buffer_id first = stretch->buffer < self->buffers ? stretch->buffer : 0;
        AO_t word = AO_load(&self->protected_map[first / 64]);
        AO_t wanted = (protected ? word : ~word) >> first % 64;
        uint64_t room =
            min_u64(min_u64(64 - first % 64, self->buffers - first), stretch->end - stretch->next);
        uint64_t skipped = wanted ? (uint64_t) __builtin_ctzl(wanted) : 64;
        uint32_t steps = (uint32_t) min_u64(skipped + 1, room);

        stretch->next += steps;
        stretch->buffer = first + steps;
        if (skipped < room)
            return stretch->buffer - 1;
    }
    return NO_BUFFER;
}

uint64_t
hands_look_ahead(const struct bufmgr *self, uint64_t from, uint32_t count)
{
    struct stretch lap = stretch_of(self, from, from + self->buffers);

    while (count > 0 && stretch_take(self, &lap, false) != NO_BUFFER)
        count--;
    return lap.next;
}

/* ---- Time and sizes: what is shared, and what we have yet to add to it ---- */

uint32_t
hands_time(const struct bufmgr *self)
{
    return (uint32_t) ((AO_load(&self->clock->time) + self->share.time) / (((uint64_t) 1 << 32) / TURNOVER));
}

void
hands_count_miss(struct bufmgr *self)
{
    self->share.time += UINT32_MAX / self->buffers;
}

static uint32_t
clamp(int64_t value, uint32_t least, uint32_t most)
{
    return value < least ? least : value > most ? most : (uint32_t) value;
}

uint32_t
hands_probation_size(const struct bufmgr *self)
{
    return self->buffers -
           clamp((int64_t) AO_load(&self->clock->protected) + self->share.promotions, 0, self->buffers);
}

uint32_t
hands_probation_least(const struct bufmgr *self)
{
    return (uint32_t) max_u64(self->buffers / 32, 2);
}

static uint32_t
first_target(const struct bufmgr *self)
{
    return self->buffers / 8;
}

uint32_t
hands_probation_target(const struct bufmgr *self)
{
    return clamp(first_target(self) + (int64_t) AO_load(&self->clock->bias) + self->share.bias,
                 hands_probation_least(self), self->buffers - self->buffers / 8);
}

void
hands_report(struct bufmgr *self)
{
    struct hands_share *share = &self->share;

    if (share->time)
        word_add(&self->clock->time, share->time);
    if (share->promotions)
        word_add(&self->clock->protected, (AO_t) (int64_t) share->promotions);
    if (share->bias)
        AO_store(&self->clock->bias, (AO_t) hands_probation_target(self) - first_target(self));
    share->time = 0;
    share->promotions = share->bias = 0;
}

/* ---- Resizing ---- */

void
hands_follow_size(struct bufmgr *self)
{
    uint32_t size = bufmgr_size(self);

    if (likely(size == self->buffers))
        return;
    self->buffers = size;
    self->share = (struct hands_share){.time = self->share.time};
}

void
hands_note_resize(struct bufmgr *self, uint32_t before)
{
    struct clock *clock = self->clock;

    hands_follow_size(self);
    for (buffer_id buffer = before; buffer < self->buffers; buffer++)
        if (hands_is_protected(self, buffer) && !AO_load(&bufmgr_descriptor(self, buffer)->tag))
            change_bit(self, buffer, false);
    AO_store(&clock->protected, count_protected(self));
    AO_store(&clock->bias, (AO_t) ((int64_t) AO_load(&clock->bias) * self->buffers / before));
    AO_store(&clock->vacated, 0);
    /* New buffers are used before any page is evicted: the hand goes straight to them, at a later tick. */
    if (self->buffers > before) {
        uint64_t tick = round_up(word_load(&clock->hand), self->buffers) + before;

        word_store(&clock->hand, tick);
        AO_store(&clock->search_until, tick + self->buffers - before);
    } else {
        AO_store(&clock->search_until, 0);
    }
    word_store(&clock->wake_writer, 0);
}

/* ---- The hands ---- */

void
hands_wake_writer(const struct bufmgr *self)
{
    if (word_load(&self->clock->writer_wanted))
        return;
    word_publish(&self->clock->writer_wanted, true);
    wake_slot(self->member, member_writer_slot(self->member), wait_key_of(WAIT_WORK, 0));
}

/* Short enough that all backends' stretches together are a small part of a lap. */
static uint32_t
next_batch(struct bufmgr *self, uint32_t size)
{
    uint64_t backends = max_u64(word_load(&self->member->roster->backends), 1);
    uint32_t batch = self->share.batch + 1;

    self->share.batch = (uint32_t) min_u64(min_u64(batch, LONGEST_BATCH - 1), size / (4 * backends));
    return batch;
}

static void
take_stretch_of_probation(struct bufmgr *self)
{
    struct clock *clock = self->clock;
    uint32_t size = hands_probation_size(self);
    uint32_t batch = next_batch(self, size);
    uint64_t from;
    uint64_t to;

    do {
        from = word_load(&clock->hand);
        to = hands_look_ahead(self, from, batch);
    } while (!word_swap_if(&clock->hand, from, to));
    self->share.probation = stretch_of(self, from, to);
    hands_report(self);
    if (self->share.probation.buffer + (to - from) >= self->buffers)
        AO_store(&clock->protected, count_protected(self));

    uint64_t alarm = word_load(&clock->wake_writer);

    if (from < alarm && alarm <= to)
        hands_wake_writer(self);
}

/*
 * A backend may pause for any length of time. If the others have taken the hand half way round since, pages
 * that it put into its old stretch would come up for eviction too soon.
 */
static bool
is_left_behind(const struct bufmgr *self, const struct stretch *stretch)
{
    return AO_load(&self->clock->hand) - stretch->end > self->buffers / 2;
}

static void
search_if_many_are_empty(struct bufmgr *self)
{
    struct clock *clock = self->clock;
    AO_t vacated = AO_load(&clock->vacated);

    if (likely(vacated == 0) || vacated * VACANCY_WORTH_A_SEARCH < hands_probation_size(self))
        return;
    AO_store(&clock->vacated, 0);
    AO_store(&clock->search_until, AO_load(&clock->hand) + self->buffers);
    self->share.batch = 0;
}

buffer_id
hands_next_on_probation(struct bufmgr *self)
{
    struct stretch *stretch = &self->share.probation;
    buffer_id buffer = is_left_behind(self, stretch) ? NO_BUFFER : stretch_take(self, stretch, false);

    search_if_many_are_empty(self);
    if (buffer == NO_BUFFER) {
        take_stretch_of_probation(self);
        buffer = stretch_take(self, stretch, false);
    }
    /* While there are empty buffers we take them one by one, so that none is left unused in a stretch. */
    if (buffer != NO_BUFFER && !AO_load(&bufmgr_descriptor(self, buffer)->tag))
        self->share.batch = 0;
    return buffer;
}

bool
hands_peek(const struct bufmgr *self, buffer_id *buffers, uint32_t count)
{
    struct stretch ahead = self->share.probation;

    ahead.end = ahead.next + FARTHEST_PEEK;
    for (uint32_t i = 0; i < count; i++)
        if ((buffers[i] = stretch_take(self, &ahead, false)) == NO_BUFFER)
            return false;
    return true;
}

bool
hands_seeks_empty_buffers(const struct bufmgr *self)
{
    return self->share.probation.next <= AO_load(&self->clock->search_until);
}

buffer_id
hands_next_protected(struct bufmgr *self)
{
    struct stretch *stretch = &self->share.protected;
    buffer_id buffer = stretch_take(self, stretch, true);

    for (uint64_t seen = 0; buffer == NO_BUFFER && seen < self->buffers; seen += PROTECTED_STRETCH) {
        uint64_t from = word_add(&self->clock->protected_hand, PROTECTED_STRETCH);

        *stretch = stretch_of(self, from, from + PROTECTED_STRETCH);
        buffer = stretch_take(self, stretch, true);
    }
    return buffer;
}
