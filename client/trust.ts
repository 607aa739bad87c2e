import { rootCertificates } from 'node:tls';
import rds from 'aws-ssl-profiles';

/** The RDS CAs, and the public roots that RDS Proxy uses. */
export function defaultCertificates(): string[] {
  return [...rds.ca, ...rootCertificates];
}
