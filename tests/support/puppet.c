/* puppet.c - backends that make one call at a time for the test. */
#include "tests/support/puppet.h"

#include "bufmgr/open_file.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_PUPPETS = 48,
    MOST_PAGES = 8
};

pp_backend *stage;
pp_file *stage_file;

static struct puppet *puppets;
static unsigned puppet_count;

/* ---- In a puppet ---- */

static pp_backend *own;
static pp_file *files[2];
static pp_page pages[MOST_PAGES];
static unsigned page_count;
static char *memory;
static sigjmp_buf way_out;

static void
detach_own(void)
{
    _exit(pp_detach(own) != 0);
}

static void
on_signal(int signal)
{
    if (signal == PUPPET_JUMP_OUT)
        siglongjmp(way_out, 1);
    if (signal == PUPPET_EXIT)
        exit(0);
    (void) raise(SIGSTOP);
    mprotect(memory, SMALL_PAGE, PROT_READ | PROT_WRITE);
}

static int
let_go(void)
{
    int status = pp_rollback(own);

    while (status == 0 && page_count > 0)
        status = pp_release(&pages[--page_count]);
    return status;
}

static int
copy(pp_file *file, struct move move)
{
    if (move.flags & MOVE_STOPPING) {
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESETHAND}, NULL);
        mprotect(memory, SMALL_PAGE, PROT_NONE);
    }

    ssize_t copied = move.kind == MOVE_READ ? pp_pread(file, memory, 8, move.block * SMALL_PAGE)
                                            : pp_pwrite(file, memory, 8, move.block * SMALL_PAGE);

    return copied < 0 ? (int) copied : 0;
}

static int
make_move(struct move move)
{
    pp_file *file = files[(move.flags & MOVE_ELSEWHERE) != 0];
    unsigned flags = move.flags & ~(unsigned) MOVE_ELSEWHERE;
    char text[32];

    switch (move.kind) {
    case MOVE_BEGIN:
        return pp_begin(own, 0);
    case MOVE_COMMIT:
        return pp_commit(own);
    case MOVE_LET_GO:
        return let_go();
    case MOVE_PIN:
        return pp_pin(file, move.block, flags, &pages[page_count++]);
    case MOVE_LOCK:
        return pp_lock(&pages[page_count - 1], flags);
    case MOVE_EDIT:
        return word_begin_edit(file, move.block, (uint64_t) getpid(), &pages[page_count++]);
    case MOVE_PEEK:
        return pp_peek(file, move.block, &(pp_view){0});
    case MOVE_READ:
    case MOVE_WRITE:
        return copy(file, move);
    case MOVE_SIZE:
        return pp_size(file, &(uint64_t){0});
    case MOVE_APPEND:
        return pp_append(file, memory, 8, NULL);
    case MOVE_EXTEND:
        return pp_extend(file, 1, NULL);
    case MOVE_TRUNCATE:
        return pp_truncate(file, move.block * SMALL_PAGE);
    case MOVE_EVICT:
        return pp_evict(file);
    case MOVE_SET_TIMEOUT:
        (void) snprintf(text, sizeof text, "%ums", (unsigned) move.block);
        return pp_set(own, "lock_timeout", text);
    }
    return -ENOSYS;
}

static int
be_puppet(void *arg)
{
    struct puppet *self = arg;

    memory = mmap(NULL, SMALL_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(PUPPET_JUMP_OUT, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigaction(PUPPET_EXIT, &(struct sigaction){.sa_handler = on_signal}, NULL);
    if (sigsetjmp(way_out, 1))
        detach_own();
    if ((self->result = pp_attach(test_dir(), &own)) == 0 &&
        (self->result = pp_open(own, "data", 0, &files[0])) == 0 &&
        (self->result = pp_open(own, "other", 0, &files[1])) == 0 && (self->result = atexit(detach_own)) == 0)
        self->slot = own->pool.member.slot;
    for (;;) {
        (void) snprintf(self->message, sizeof self->message, "%s", pp_errmsg());
        word_store(&self->busy, false);
        while (sem_wait(&self->orders) != 0)
            continue;
        self->result = make_move(self->move);
    }
    return 0;
}

/* ---- In the test ---- */

void
stage_start(const char *const settings[])
{
    zero_file("data", PUPPET_BLOCKS);
    zero_file("other", PUPPET_BLOCKS);
    pool_start(settings);
    stage = pool_attach();
    assert_ok(pp_open(stage, "data", 0, &stage_file));
    puppets = shared_alloc(MOST_PUPPETS * sizeof *puppets);
}

void
stage_set_up(void)
{
    stage_start(SMALL_POOL("shared_buffers=128", "max_backends=48", "max_files=4"));
}

/* The puppets detach by themselves, so that no reclaim tidies up after the test. */
static void
assert_not_held(buffer_id first, buffer_id end)
{
    for (buffer_id buffer = first; buffer < end; buffer++)
        if (bufmgr_is_pinned(&stage->pool.bufmgr, buffer) ||
            (word_load(&bufmgr_descriptor(&stage->pool.bufmgr, buffer)->lock.word) &
             (OWNER_MASK | LOCK_OF_PIN_WAITER)))
            ck_abort_msg("buffer %u is still held", buffer);
}

void
stage_tear_down(void)
{
    for (unsigned i = 0; i < puppet_count; i++) {
        ck_assert_msg(!puppets[i].pid || !puppet_is_busy(&puppets[i]), "puppet %u is still in a call", i);
        if (puppets[i].pid)
            puppet_do(&puppets[i], MOVE(LET_GO));
    }
    assert_not_held(0, bufmgr_span(&stage->pool.bufmgr));
    assert_not_held(bufmgr_end_of(&stage->pool.bufmgr, 0), stage->pool.bufmgr.descriptors);
    for (unsigned i = 0; i < puppet_count; i++)
        if (puppets[i].pid)
            puppet_interrupt(&puppets[i], PUPPET_JUMP_OUT);
    pp_detach(stage);
    pool_assert_idle();
    pool_stop();
}

struct descriptor *
stage_descriptor(pp_block block)
{
    const struct bufmgr *bufmgr = &stage->pool.bufmgr;
    buffer_id buffer = buftable_lookup(&bufmgr->table, stage_file->first_tag | block);

    ck_assert_uint_ne(buffer, NO_BUFFER);
    return bufmgr_descriptor(bufmgr, buffer);
}

struct puppet *
puppet_new(void)
{
    struct puppet *puppet = &puppets[puppet_count++];

    ck_assert_uint_le(puppet_count, MOST_PUPPETS);
    sem_init(&puppet->orders, 1, 0);
    puppet->busy = true;
    puppet->pid = child_start(be_puppet, puppet);
    ck_assert_msg(puppet_result(puppet) == 0, "a puppet could not attach: %s", puppet->message);
    return puppet;
}

void
puppet_start(struct puppet *puppet, struct move move)
{
    ck_assert(!puppet_is_busy(puppet));
    puppet->move = move;
    word_store(&puppet->busy, true);
    sem_post(&puppet->orders);
}

bool
puppet_is_busy(const struct puppet *puppet)
{
    return word_load(&puppet->busy);
}

int
puppet_result(const struct puppet *puppet)
{
    await_that(!puppet_is_busy(puppet));
    return puppet->result;
}

void
puppet_do(struct puppet *puppet, struct move move)
{
    puppet_start(puppet, move);
    ck_assert_msg(puppet_result(puppet) == 0, "move %d gave %d: %s", move.kind, puppet->result,
                  puppet->message);
}

static bool
is_asleep(const struct puppet *puppet)
{
    const struct member *member = &stage->pool.member;
    wait_key key = word_load(&member->waits[puppet->slot]);

    return key && wait_key_kind(key) <= WAIT_PINS && process_state(puppet->pid) == 'S' &&
           word_load(&member->waits[puppet->slot]) == key;
}

bool
puppet_sleeps(const struct puppet *puppet)
{
    await_that(!puppet_is_busy(puppet) || is_asleep(puppet));
    return puppet_is_busy(puppet);
}

void
puppet_block(struct puppet *puppet, struct move move)
{
    puppet_start(puppet, move);
    ck_assert_msg(puppet_sleeps(puppet), "move %d did not wait, and gave %d: %s", move.kind, puppet->result,
                  puppet->message);
}

static void
await_free_slot(struct puppet *puppet)
{
    await_that(word_load(&stage->pool.member.slots[puppet->slot].role) == ROLE_FREE);
    puppet->pid = 0;
}

void
puppet_kill(struct puppet *puppet)
{
    child_kill(puppet->pid);
    await_free_slot(puppet);
}

void
puppet_interrupt(struct puppet *puppet, int signal)
{
    ck_assert_int_eq(kill(puppet->pid, signal), 0);
    child_join(puppet->pid);
    await_free_slot(puppet);
}
