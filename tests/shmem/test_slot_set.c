/* test_slot_set.c - sets of slots, and the search of their holder bits. */
#include "shmem/holders.h"
#include "tests/support/harness.h"

#include <stdlib.h>

enum {
    OBJECTS = 100,
    OBJECT = 33
};

static bool
has(slot_set set, uint32_t slot)
{
    return (slot_set_places(set) >> slot % SLOT_SET_BLOCK & 1) &&
           (slot_set_blocks(set) >> slot / SLOT_SET_BLOCK & 1);
}

static int
size_of(slot_set set)
{
    return __builtin_popcountll(slot_set_places(set)) * __builtin_popcountll(slot_set_blocks(set));
}

START_TEST(a_set_of_one_is_exact_and_a_larger_one_lacks_no_member)
{
    ck_assert_int_eq(size_of(0), 0);
    ck_assert_int_eq(size_of(SLOT_SET_ALL), SLOT_SET_SLOTS);
    for (uint32_t slot = 0; slot < MAX_BACKENDS; slot++) {
        uint32_t other = (slot * 37 + 11) % MAX_BACKENDS;
        slot_set both = slot_set_of(slot) | slot_set_of(other);

        ck_assert(has(slot_set_of(slot), slot) && size_of(slot_set_of(slot)) == 1);
        ck_assert(has(both, slot) && has(both, other) && size_of(both) <= 16);
    }
}
END_TEST

START_TEST(a_search_finds_the_holders_in_the_set_and_only_those)
{
    uint32_t backends = _i ? MAX_BACKENDS : 70;
    struct holders holders = {calloc(backends, OBJECTS), OBJECTS / sizeof(AO_t), backends};

    for (uint32_t slot = 0; slot < backends; slot++) {
        slot_set others = slot_set_of(slot ^ 1) | slot_set_of(slot ^ 65);

        holder_take(holder_of(&holders, slot), OBJECT, HOLDS_PIN);
        ck_assert(holders_any(&holders, slot_set_of(slot), OBJECT, HOLDS_PIN, NO_SLOT));
        ck_assert(holders_any(&holders, SLOT_SET_ALL, OBJECT, HOLDS_BOTH, slot ^ 1));
        ck_assert(!holders_any(&holders, SLOT_SET_ALL, OBJECT, HOLDS_PIN, slot));
        ck_assert(!holders_any(&holders, SLOT_SET_ALL, OBJECT, HOLDS_SHARE, NO_SLOT));
        ck_assert(!holders_any(&holders, SLOT_SET_ALL, OBJECT - 1, HOLDS_BOTH, NO_SLOT));
        ck_assert(!holders_any(&holders, others, OBJECT, HOLDS_PIN, NO_SLOT));
        holder_leave(holder_of(&holders, slot), OBJECT, HOLDS_BOTH);
    }
    free(holders.words);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("slot_set");
    TCase *tcase = test_case(suite, "sets");

    tcase_add_test(tcase, a_set_of_one_is_exact_and_a_larger_one_lacks_no_member);
    tcase_add_loop_test(tcase, a_search_finds_the_holders_in_the_set_and_only_those, 0, 2);
    return suite;
}
