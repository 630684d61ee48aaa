/* bell.c - listening for keys, and ringing those who do. */
#include "shmem/bell.h"

#include "base/error.h"
#include "base/message.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#define WHOLE_KEY (~(wait_key) 0)
#define ANY_HOLDER (((wait_key) 1 << WAIT_HOLDER_SHIFT) - 1)

static uint32_t
hash_of(wait_key key)
{
    return (uint32_t) (key * UINT64_C(0x9e3779b97f4a7c15) >> 32) / (UINT32_MAX / (64 * BELL_HASH_WORDS) + 1);
}

static void
add_hash(struct bell *bell, wait_key key)
{
    word_set(&bell->hashes[hash_of(key) / 64], (AO_t) 1 << hash_of(key) % 64);
}

static bool
has_key(const struct bell *bell, wait_key key, wait_key mask)
{
    AO_t count = word_load(&bell->count);

    for (AO_t i = min_u64(count, BELL_KEYS); i-- > 0;)
        if ((word_load(&bell->keys[i]) & mask) == key)
            return true;
    return count > BELL_KEYS && (word_load(&bell->hashes[hash_of(key) / 64]) & (AO_t) 1 << hash_of(key) % 64);
}

static bool
is_listening(const struct bell *bell, wait_key key, wait_key mask)
{
    return word_load(&bell->state) == BELL_LISTENING && has_key(bell, key, mask);
}

void
bell_listen(const struct member *self, wait_key key)
{
    struct bell *bell = &self->bells[self->slot];
    AO_t count = word_load(&bell->count);

    if (word_load(&bell->state) == BELL_SILENT) {
        word_raise(&self->roster->bells_used, self->slot + 1);
        word_store(&bell->state, BELL_LISTENING);
    }
    if (has_key(bell, key, WHOLE_KEY) && has_key(bell, key & ANY_HOLDER, ANY_HOLDER))
        return;
    if (count < BELL_KEYS) {
        word_store(&bell->keys[count], key);
    } else {
        add_hash(bell, key);
        add_hash(bell, key & ANY_HOLDER);
    }
    word_publish(&bell->count, min_u64(count, BELL_KEYS) + 1);
}

void
bell_silence(const struct member *self, uint32_t slot)
{
    struct bell *bell = &self->bells[slot];

    word_store(&bell->state, BELL_SILENT);
    for (uint32_t i = 0; word_load(&bell->count) > BELL_KEYS && i < BELL_HASH_WORDS; i++)
        word_store(&bell->hashes[i], 0);
    word_store(&bell->count, 0);
}

/* An abstract address, which leaves nothing behind. */
static socklen_t
address_of(uint64_t name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return (socklen_t) offsetof(struct sockaddr_un, sun_path) + 1 +
           (socklen_t) snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "pinpool-%016lx", name);
}

/* Any user can send to an abstract address, and could keep the program's loop busy. */
static int
demand_password(int fd, uint32_t password)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, password, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, sizeof password),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog filter = {.len = sizeof steps / sizeof *steps, .filter = steps};

    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
}

int
bell_make_socket(const struct member *self, uint32_t slot)
{
    struct sockaddr_un address;
    uint64_t secrets[2];
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || getrandom(secrets, sizeof secrets, 0) < 0 ||
        demand_password(fd, (uint32_t) secrets[1]) < 0 ||
        bind(fd, (struct sockaddr *) &address, address_of(secrets[0], &address)) < 0) {
        int status = fail_errno("the launcher cannot make a socket for events");

        descriptor_close(&fd);
        return status;
    }
    word_store(&self->bells[slot].password, secrets[1]);
    word_publish(&self->bells[slot].name, secrets[0]);
    return fd;
}

/* Only the pool's own processes come here. Each has one thread, and a descriptor table to itself. */
void
bell_send(const struct member *self, uint32_t slot)
{
    static int sender = -1;
    struct sockaddr_un address;
    uint64_t name = word_load(&self->bells[slot].name);
    uint32_t password = htonl((uint32_t) word_load(&self->bells[slot].password));

    if (name && sender < 0)
        sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (name)
        sendto(sender, &password, sizeof password, MSG_NOSIGNAL, (struct sockaddr *) &address,
               address_of(name, &address));
}

static void
deliver(const struct member *self, uint32_t slot)
{
    if (!member_is_backend(self))
        bell_send(self, slot);
    else if (word_load(&self->bells[slot].name) && descriptor_recall(self->connection) >= 0)
        message_send(self->connection->fd, &(struct bell_message){slot}, sizeof(struct bell_message), NULL,
                     0);
}

void
bell_ring(const struct member *self, uint32_t slot)
{
    if (word_swap_if(&self->bells[slot].state, BELL_LISTENING, BELL_RUNG))
        deliver(self, slot);
}

void
bell_ring_if_listening(const struct member *self, uint32_t slot, wait_key key)
{
    if (is_listening(&self->bells[slot], key, WHOLE_KEY))
        bell_ring(self, slot);
}

/* Nobody listens for itself as a holder. If a hash says so, each try of the call would ring for the next. */
void
bell_ring_listeners(const struct member *self, wait_key key)
{
    for (uint32_t slot = bells_used(self); slot-- > 0;)
        if (key >> WAIT_HOLDER_SHIFT != slot + 1)
            bell_ring_if_listening(self, slot, key);
}

bool
bell_has_listeners(const struct member *self, wait_key key)
{
    for (uint32_t slot = bells_used(self); slot-- > 0;)
        if (is_listening(&self->bells[slot], key, ANY_HOLDER))
            return true;
    return false;
}

void
bell_ring_for_all_holders(const struct member *self, wait_key key)
{
    for (uint32_t slot = bells_used(self); slot-- > 0;)
        if (is_listening(&self->bells[slot], key, ANY_HOLDER))
            bell_ring(self, slot);
}

void
bell_ring_everyone(const struct member *self)
{
    bool is_closed = !member_pool_open(self);

    for (uint32_t slot = bells_used(self); slot-- > 0;) {
        word_swap_if(&self->bells[slot].state, BELL_LISTENING, BELL_RUNG);
        if (is_closed || word_load(&self->bells[slot].state) == BELL_RUNG)
            deliver(self, slot);
    }
}
