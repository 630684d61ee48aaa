/* loop_device.c - sets up a loop device, and shuts its file system down. */
#include "tests/wal/power/loop_device.h"

#include "tests/wal/power/directory.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

/* XFS_IOC_GOINGDOWN and EXT4_IOC_SHUTDOWN, which are the same. */
#define IOCTL_SHUTDOWN _IOR('X', 125, uint32_t)

enum {
    SHUTDOWN_NOLOGFLUSH = 2,
    DISK_BYTES = 320 << 20 /* mkfs.xfs wants 300MB */
};

static bool
attach(struct loop_device *self)
{
    struct loop_config config = {.fd = (uint32_t) self->disk_fd, .info.lo_flags = LO_FLAGS_AUTOCLEAR};
    int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);

    /* Somebody else may take the free one first. */
    for (int number; self->fd < 0 && (number = ioctl(control, LOOP_CTL_GET_FREE)) >= 0;) {
        (void) snprintf(self->path, sizeof self->path, "/dev/loop%d", number);

        int fd = open(self->path, O_RDWR | O_CLOEXEC);
        int error = fd >= 0 && ioctl(fd, LOOP_CONFIGURE, &config) == 0 ? 0 : errno;

        if (!error)
            self->fd = fd;
        else if (fd < 0 || close(fd) != 0 || error != EBUSY)
            break;
    }
    if (control >= 0)
        close(control);
    return self->fd >= 0;
}

static bool
format(struct loop_device *self)
{
    char program[32];
    pid_t child;

    (void) snprintf(program, sizeof program, "/sbin/mkfs.%s", self->type);
    if (posix_spawn(&child, program, NULL, NULL, (char *[]){program, "-q", self->path, NULL}, environ) != 0)
        return false;
    child_join(child);
    return true;
}

static bool
mount_and_enter(struct loop_device *self)
{
    if (mount(self->path, self->mount_point, self->type, 0, NULL) != 0)
        return false;
    self->root_fd = open(self->mount_point, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    insist_on(fchdir(self->root_fd) == 0);
    return true;
}

/* The kernel lets go of a dead process's io_uring, and its files, a little later. */
static void
leave_and_unmount(struct loop_device *self)
{
    insist_on(chdir("/") == 0 && close(self->root_fd) == 0);
    while (umount(self->mount_point) != 0) {
        insist_on(errno == EBUSY);
        test_pause();
    }
}

const char *
loop_device_open(struct loop_device *self, const char *type, const char *mount_point)
{
    *self = (struct loop_device){type, mount_point, .fd = -1, .root_fd = -1};
    if (geteuid() != 0)
        return "it needs root";
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        return "mounting is not allowed";
    self->disk_fd = memfd_create("pinpool-test-disk", MFD_CLOEXEC);
    insist_on(ftruncate(self->disk_fd, DISK_BYTES) == 0);
    if (!attach(self))
        return "no loop device can be had";
    if (!format(self))
        return "its mkfs is not installed";
    if (mount_and_enter(self))
        return NULL;
    insist_on(errno == ENODEV || errno == EPERM);
    return errno == ENODEV ? "the kernel does not have that file system" : "mounting is not allowed";
}

/* On any other file system this would stop the machine. So first: is it on our device, and that on our disk?
 */
void
loop_device_shut_down(const struct loop_device *self)
{
    struct stat root, device, disk;
    struct loop_info64 loop;
    uint32_t how = SHUTDOWN_NOLOGFLUSH;

    if (fstat(self->root_fd, &root) == 0 && fstat(self->fd, &device) == 0 && S_ISBLK(device.st_mode) &&
        root.st_dev == device.st_rdev && fstat(self->disk_fd, &disk) == 0 &&
        ioctl(self->fd, LOOP_GET_STATUS64, &loop) == 0 && loop.lo_device == disk.st_dev &&
        loop.lo_inode == disk.st_ino)
        insist_on(ioctl(self->root_fd, IOCTL_SHUTDOWN, &how) == 0);
    else
        ck_abort_msg("%s is not on this test's own loop device", self->mount_point);
}

void
loop_device_remount(struct loop_device *self)
{
    leave_and_unmount(self);
    insist_on(mount_and_enter(self));
}

void
loop_device_close(struct loop_device *self)
{
    leave_and_unmount(self);
    close(self->fd);
    close(self->disk_fd);
}
