/*
 * credentials.h - the keys for an object store: from the AWS_* variables, or else the shared credentials
 * file. Nothing else is asked, and no message holds a key.
 */
#ifndef REMOTE_CREDENTIALS_H
#define REMOTE_CREDENTIALS_H

enum {
    CREDENTIAL_BYTES = 256,
    CREDENTIAL_TOKEN_BYTES = 8192
};

struct credentials {
    char key_id[CREDENTIAL_BYTES];
    char secret[CREDENTIAL_BYTES];
    char token[CREDENTIAL_TOKEN_BYTES]; /* may be empty */
};

/* Leaves them as they were if it fails. */
int credentials_read(struct credentials *credentials);

#endif
