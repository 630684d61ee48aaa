/*
 * loop_device.h - a real file system on a disk in memory, which can be shut down as if the power had failed.
 *
 * The mount is in a namespace of this process's own, the device detaches itself when it is last closed, and
 * its disk has no name. So nothing is left of them, however the process and its children end.
 */
#ifndef TESTS_WAL_POWER_LOOP_DEVICE_H
#define TESTS_WAL_POWER_LOOP_DEVICE_H

struct loop_device {
    const char *type, *mount_point;
    char path[32];
    int fd, disk_fd;
    int root_fd; /* while it is mounted. The working directory is there too. */
};

/* Makes the file system and mounts it. NULL, or what this machine lacks for that. */
const char *loop_device_open(struct loop_device *self, const char *type, const char *mount_point);
/* From now on nothing reaches the disk, not even the journal. */
void loop_device_shut_down(const struct loop_device *self);
/* Forgets all that is not on the disk. No other process may be using it. */
void loop_device_remount(struct loop_device *self);
void loop_device_close(struct loop_device *self);

#endif
