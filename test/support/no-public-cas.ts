import { devNull } from 'node:os';

/**
 * Variables for the processes that the tests start. Node parses its 140 public CAs even when it is given others to
 * trust, which takes a tenth of a short command's time. This has it use OpenSSL's CAs instead, and leaves OpenSSL none.
 * The benchmark does not use it, since users do pay that time.
 */
export const NO_PUBLIC_CAS = { NODE_OPTIONS: '--use-openssl-ca', SSL_CERT_FILE: devNull, SSL_CERT_DIR: '/nonexistent' };
