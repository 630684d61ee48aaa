/* reload.c - the launcher's settings. A set of settings is a word, with a bit for each index in their table.
 */
#include "proc/reload.h"

#include <stdio.h>
#include <string.h>

/* ---- The settings for which a store is not enough ---- */

static bool
has_handles_for(const struct launcher *self, const struct settings *wanted)
{
    return wanted->io_max_concurrency <= self->pool.member.settings.io_max_concurrency;
}

static int
pursue_io_workers(struct launcher *self, const struct settings *wanted, struct change_progress *progress)
{
    return children_keep_io_workers(&self->children, wanted->io_workers, progress);
}

static bool
has_room_for(const struct launcher *self, const struct settings *wanted)
{
    return wanted->shared_buffers <= self->pool.bufmgr.capacity;
}

static int
pursue_buffers(struct launcher *self, const struct settings *wanted, struct change_progress *progress)
{
    return resize_pursue(&self->resize, wanted->shared_buffers, progress);
}

static const struct special {
    const char *name;
    /* Did the start make room for that value? If not, it needs a restart. NULL: always. */
    bool (*is_in_reach)(const struct launcher *self, const struct settings *wanted);
    const char *reach; /* what to tell an asker who went beyond it */
    /* See change.h. NULL: it is in force as soon as it is stored. */
    int (*pursue)(struct launcher *self, const struct settings *wanted, struct change_progress *progress);
} specials[] = {
    {"shared_buffers", .is_in_reach = has_room_for,
     .reach = "a running pool can grow only to the max_shared_buffers that it started with",
     .pursue = pursue_buffers},
    {"io_max_concurrency", .is_in_reach = has_handles_for},
    {"io_workers", .pursue = pursue_io_workers},
};

static struct special
special_of(size_t setting)
{
    for (size_t i = 0; i < sizeof specials / sizeof *specials; i++)
        if (settings_find(specials[i].name) == (int) setting)
            return specials[i];
    return (struct special){0};
}

/* ---- Reading ---- */

static uint64_t
bit_of(size_t setting)
{
    return (uint64_t) 1 << setting;
}

static int
gather(const struct launcher *self, const struct overrides *overrides, uint32_t page_size,
       struct settings *settings, struct settings_origins *origins)
{
    const char *list[MOST_SETTINGS + 1];

    return settings_gather(settings, origins,
                           &(struct settings_sources){self->launch->on_demand, self->directory.fd,
                                                      self->directory.path, overrides_list(overrides, list),
                                                      page_size});
}

int
reload_read_first(struct launcher *self, struct settings *settings)
{
    struct reload *reload = &self->reload;
    int status = overrides_add_list(&reload->overrides, self->launch->settings);

    if (status == 0)
        status = gather(self, &reload->overrides, 0, &reload->at_start, &reload->origins);
    *settings = reload->wanted = reload->at_start;
    return status;
}

void
reload_publish_first(struct launcher *self)
{
    *self->pool.member.in_force = self->reload.goal = self->pool.member.settings;
    self->pool.header->report.origins = self->reload.origins;
}

/* ---- Changing ---- */

static struct settings_report *
report_of(const struct launcher *self)
{
    return &self->pool.header->report;
}

static void
note_in_force(struct launcher *self, size_t setting)
{
    report_of(self)->origins.of[setting] = self->reload.origins.of[setting];
    word_clear(&report_of(self)->pending, bit_of(setting));
}

static void
note_pending(struct launcher *self, size_t setting)
{
    settings_copy(&report_of(self)->wanted, &self->reload.wanted, setting);
    report_of(self)->wanted_origins.of[setting] = self->reload.origins.of[setting];
    word_set(&report_of(self)->pending, bit_of(setting));
}

static void
put_in_force(struct launcher *self, size_t setting)
{
    struct member *member = &self->pool.member;
    char value[SETTING_TEXT_BYTES];

    if (settings_differ(member->in_force, &self->reload.goal, setting)) {
        settings_copy(member->in_force, &self->reload.goal, setting);
        member_log(member, "%s is now %s", settings_show(member->in_force, setting, value), value);
        barrier_full();
        wake_workers(member); /* some sleep until a time that a setting gave */
    }
    if (!settings_differ(member->in_force, &self->reload.wanted, setting))
        note_in_force(self, setting);
}

/* For a value that cannot be had without a restart. An "auto" that is still "auto" has not changed. */
static void
leave_for_restart(struct launcher *self, size_t setting)
{
    const struct member *member = &self->pool.member;
    const struct reload *reload = &self->reload;
    char value[SETTING_TEXT_BYTES];

    if (!settings_differ(&reload->wanted, member->in_force, setting) ||
        (!settings_can_reload(setting) && !settings_differ(&reload->wanted, &reload->at_start, setting))) {
        note_in_force(self, setting);
        return;
    }
    note_pending(self, setting);
    member_log(member, "%s = %s needs a restart",
               settings_show_wanted(&reload->wanted, member->in_force, setting, value), value);
}

/* Stops wanting what is not in force yet, and takes it out of the -c settings too. */
static void
turn_back(struct launcher *self, size_t setting)
{
    struct reload *reload = &self->reload;
    char value[SETTING_TEXT_BYTES];
    char option[2 * SETTING_TEXT_BYTES];

    settings_copy(&reload->goal, self->pool.member.in_force, setting);
    settings_copy(&reload->wanted, self->pool.member.in_force, setting);
    reload->origins.of[setting] = report_of(self)->origins.of[setting];
    note_in_force(self, setting);
    (void) snprintf(option, sizeof option, "%s=%s", settings_show(self->pool.member.in_force, setting, value),
                    value);
    overrides_remove(&reload->overrides, setting);
    if (reload->origins.of[setting] == ORIGIN_OVERRIDE)
        overrides_add(&reload->overrides, option);
}

/* Returns whether that is, or will be, a change. */
static bool
begin_change(struct launcher *self, size_t setting)
{
    struct reload *reload = &self->reload;
    const struct settings *in_force = self->pool.member.in_force;
    struct special special = special_of(setting);
    bool differs = settings_differ(&reload->wanted, in_force, setting);

    if (!settings_can_reload(setting) ||
        (special.is_in_reach && !special.is_in_reach(self, &reload->wanted))) {
        settings_copy(&reload->goal, in_force, setting);
        leave_for_restart(self, setting);
        return false;
    }
    settings_copy(&reload->goal, &reload->wanted, setting);
    if (differs && special.pursue) {
        note_pending(self, setting);
        reload->under_way |= bit_of(setting);
    } else {
        put_in_force(self, setting);
    }
    return differs;
}

/*
 * The first reading is the one that a restart would make. If it has another page_size, sizes are counted in
 * the wrong pages for this pool, and we read again.
 */
static int
read_again(struct launcher *self, const struct fields *request)
{
    struct reload *reload = &self->reload;
    struct overrides overrides =
        request && fields_number(request, "reset") ? (struct overrides){0} : reload->overrides;
    struct settings_origins origins;
    struct settings settings;
    uint32_t page_size = reload->at_start.page_size;
    int status = request ? overrides_add_fields(&overrides, request) : 0;

    if (status < 0 || (status = gather(self, &overrides, 0, &settings, &origins)) < 0)
        return status;

    uint32_t next_page_size = settings.page_size;

    if (next_page_size != page_size &&
        (status = gather(self, &overrides, page_size, &settings, &origins)) < 0)
        return fail(-status, "%s, until a restart changes page_size", error_message());
    settings.page_size = next_page_size;
    reload->wanted = settings;
    reload->origins = origins;
    reload->overrides = overrides;
    return 0;
}

int
reload_begin(struct launcher *self, struct peer *asker, const struct fields *request)
{
    uint64_t changes = 0;
    int status =
        self->stage == STAGE_OPEN ? read_again(self, request) : member_fail_closed(&self->pool.member);

    if (status < 0) {
        member_log(&self->pool.member, "the settings stay as they were: %s", error_message());
        return status;
    }
    for (size_t setting = 0; setting < settings_count(); setting++)
        changes |= begin_change(self, setting) ? bit_of(setting) : 0;
    self->reload.note[0] = '\0';
    if (asker) {
        asker->awaits_reload = true;
        asker->changes = changes;
    }
    return 0;
}

void
reload_describe(const struct launcher *self, struct fields *fields)
{
    const struct settings_report *report = report_of(self);
    char value[SETTING_TEXT_BYTES];

    overrides_to_fields(&self->reload.overrides, fields);
    for (uint64_t left = word_load(&report->pending); left; left &= left - 1) {
        size_t setting = (size_t) __builtin_ctzll(left);
        const char *name = settings_show(self->pool.member.in_force, setting, value);

        fields_add(fields, "untried", "%s", name);
        if (report->origins.of[setting] == ORIGIN_OVERRIDE)
            fields_add(fields, "tried", "%s=%s", name, value);
    }
}

/* ---- Seeing changes through ---- */

/* A reload waits for all the changes that it found wanted, whoever began them. */
static uint64_t
awaited_by(const struct launcher *self, const struct peer *peer)
{
    return peer->awaits_reload ? peer->changes & self->reload.under_way : 0;
}

void
reload_abandon(struct launcher *self, struct peer *asker)
{
    uint64_t unwanted = awaited_by(self, asker);
    char value[SETTING_TEXT_BYTES];

    asker->awaits_reload = false;
    for (const struct peer *peer = self->peers.list; peer < self->peers.list + self->peers.count; peer++)
        unwanted &= ~awaited_by(self, peer);
    for (size_t setting = 0; setting < settings_count(); setting++) {
        if (!(unwanted & bit_of(setting)))
            continue;
        turn_back(self, setting);
        member_log(&self->pool.member, "a change was given up: %s stays %s",
                   settings_show(self->pool.member.in_force, setting, value), value);
    }
}

/* To those who wait for that setting: a note if `status` is REPLY_NOTE, and otherwise their answer. */
static void
tell(struct launcher *self, size_t setting, int status)
{
    member_log(&self->pool.member, "%s", error_message());
    for (struct peer *peer = self->peers.list; peer < self->peers.list + self->peers.count; peer++)
        if (awaited_by(self, peer) & bit_of(setting))
            peer_reply(peer, status, NULL, 0);
}

static uint64_t
pursue(struct launcher *self, size_t setting)
{
    struct reload *reload = &self->reload;
    struct change_progress progress = {.look_again_at = NO_DEADLINE};
    bool goes_back = !settings_differ(&reload->goal, self->pool.member.in_force, setting);
    struct special special = special_of(setting);
    int status = special.pursue ? special.pursue(self, &reload->goal, &progress) : 0;
    char value[SETTING_TEXT_BYTES];

    if (status < 0) {
        error_format("%s stays %s: %s", settings_show(self->pool.member.in_force, setting, value), value,
                     error_message());
        tell(self, setting, status);
        turn_back(self, setting);
        progress.look_again_at = 0;
    } else if (status == 0) {
        put_in_force(self, setting);
    } else if (*progress.note && strcmp(progress.note, reload->note) != 0) {
        memcpy(reload->note, progress.note, sizeof reload->note);
        error_format("%s", progress.note);
        tell(self, setting, REPLY_NOTE);
    }
    if (status == 0 || (status < 0 && goes_back))
        reload->under_way &= ~bit_of(setting);
    return progress.look_again_at;
}

static void
answer(struct launcher *self, struct peer *asker)
{
    const struct settings *in_force = self->pool.member.in_force;
    uint64_t for_restart = word_load(&report_of(self)->pending) & ~self->reload.under_way;
    struct fields reply = {0};
    char value[SETTING_TEXT_BYTES];

    for (size_t setting = 0; setting < settings_count(); setting++)
        if (for_restart & bit_of(setting))
            fields_add(&reply, "pending", "%s = %s",
                       settings_show_wanted(&self->reload.wanted, in_force, setting, value), value);
        else if (asker->changes & bit_of(setting))
            fields_add(&reply, "changed", "%s = %s", settings_show(in_force, setting, value), value);
    for (uint64_t left = for_restart; left; left &= left - 1) {
        const char *reach = special_of((size_t) __builtin_ctzll(left)).reach;

        if (reach) {
            error_format("%s", reach);
            peer_reply(asker, REPLY_NOTE, NULL, 0);
        }
    }
    peer_reply_with(asker, &reply);
}

uint64_t
reload_tend(struct launcher *self)
{
    uint64_t deadline = NO_DEADLINE;

    if (self->stage != STAGE_OPEN)
        self->reload.under_way = 0;
    for (uint64_t left = self->reload.under_way; left; left &= left - 1)
        deadline = min_u64(deadline, pursue(self, (size_t) __builtin_ctzll(left)));
    for (struct peer *peer = self->peers.list; peer < self->peers.list + self->peers.count; peer++) {
        if (peer->awaits_reload && self->stage != STAGE_OPEN)
            peer_reply(peer, member_fail_closed(&self->pool.member), NULL, 0);
        else if (peer->awaits_reload && !awaited_by(self, peer))
            answer(self, peer);
    }
    return deadline;
}
