/* address.h - where an s3:// URL leads: the checks on what the user typed, and the URL of its bucket. */
#ifndef REMOTE_ADDRESS_H
#define REMOTE_ADDRESS_H

enum {
    ADDRESS_PART_BYTES = 512,
    ADDRESS_REGION_BYTES = 64
};

struct address {
    char name[ADDRESS_PART_BYTES];           /* "s3://bucket/prefix", for messages */
    char prefix[ADDRESS_PART_BYTES];         /* of every key: empty, or ending in a slash */
    char bucket_url[2 * ADDRESS_PART_BYTES]; /* with no slash at its end */
    char region[ADDRESS_REGION_BYTES];
};

/* An `endpoint` or `region` that is NULL or empty comes from AWS_ENDPOINT_URL or AWS_REGION, or is Amazon's.
 */
int address_parse(const char *url, const char *endpoint, const char *region, struct address *address);

#endif
