/* survey.c - recovery's first pass. */
#include "wal/survey.h"

#include "base/error.h"

#include <stdlib.h>

void
survey_unbind(struct wal_survey *self, uint32_t number)
{
    free(self->files[number]);
    self->files[number] = NULL;
}

static int
note_binding(struct wal_survey *self, const struct wal_entry *entry)
{
    struct surveyed_file *file = calloc(1, sizeof *file);

    if (!file)
        return fail_os(ENOMEM, "cannot read the log");
    memcpy(&file->replay.file, entry->bytes, entry->record.length);
    file->replay.bytes = entry->record.value;
    file->bound_at = self->records;
    survey_unbind(self, entry->record.number);
    self->files[entry->record.number] = file;
    self->numbers_used = (uint32_t) max_u64(self->numbers_used, entry->record.number + 1U);
    return 0;
}

static void
note_truncate(struct surveyed_file *file, const struct wal_record *record)
{
    if (!file)
        return;
    file->is_being_cut = record->stage == WAL_INTENDED;
    file->cut_to = record->value;
    file->replay.file.synced_bytes = min_u64(file->replay.file.synced_bytes, record->value);
}

static int
note_names(struct wal_survey *self, const struct wal_entry *entry)
{
    const struct wal_names *names = entry->names;
    uint32_t caller = entry->record.number;

    if (caller >= sizeof self->intents / sizeof(void *))
        return fail(EBADMSG, "the log names a slot that no pool has");
    free(self->intents[caller]);
    self->intents[caller] = NULL;
    if (entry->record.stage == WAL_INTENDED) {
        if (!(self->intents[caller] = calloc(1, sizeof(struct surveyed_intent))))
            return fail_os(ENOMEM, "cannot read the log");
        self->intents[caller]->kind = entry->record.kind;
        memcpy(&self->intents[caller]->names, entry->bytes, entry->record.length);
    }
    if (entry->record.stage != WAL_DONE)
        return 0;
    if (names->victim.part == WAL_BOUND_PART)
        survey_unbind(self, names->victim.number);
    if (names->subject.part == WAL_BOUND_PART && self->files[names->subject.number])
        path_of_segment(self->files[names->subject.number]->replay.file.path, wal_second_path(names), 0);
    return 0;
}

int
survey_records(struct wal_survey *self, struct wal_records records)
{
    struct wal_entry entry;
    int status;

    while ((status = wal_next_record(&records, &entry)) > 0) {
        self->records++;
        switch (entry.record.kind) {
        case WAL_COMMIT:
            self->commits++;
            break;
        case WAL_BIND:
            status = note_binding(self, &entry);
            break;
        case WAL_UNBIND:
            survey_unbind(self, entry.record.number);
            break;
        case WAL_TRUNCATE:
            note_truncate(self->files[entry.record.number], &entry.record);
            break;
        case WAL_RENAME:
        case WAL_UNLINK:
            status = note_names(self, &entry);
            break;
        default:
            break;
        }
        if (status < 0)
            break;
    }
    return status;
}

void
survey_free(struct wal_survey *self)
{
    for (uint32_t number = 0; self && number < self->numbers_used; number++)
        free(self->files[number]);
    for (size_t caller = 0; self && caller < sizeof self->intents / sizeof(void *); caller++)
        free(self->intents[caller]);
    free(self);
}
