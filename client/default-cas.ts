/** The CAs to trust when a credential names none, and the few of them that a host is likely to need. */
import { rootCertificates } from 'node:tls';
import rds from 'aws-ssl-profiles';
import { extraCertificates } from '../shared/schema/extra-certificates.js';

/** The issuer's name ends within this many characters of a certificate's PEM text. */
const ISSUER_ENDS = 400;
const PEM_HEADER = '-----BEGIN CERTIFICATE-----';

/** What the worker trusts: the RDS CAs, the public roots, which sign RDS Proxy's certificates, and this machine's own. */
export function allCas(): string[] {
  return [...rds.ca, ...rootCertificates, ...extraCertificates()];
}

/** The Region in an RDS host name, such as `orders.abc123.eu-west-1.rds.amazonaws.com`. */
export function rdsRegionOf(host: string): string | undefined {
  return /\.([a-z\d-]+)\.rds\.amazonaws\.com\.?$/.exec(host.toLowerCase())?.[1];
}

/** The RDS CAs of one Region, and Amazon's roots for RDS Proxy. It searches the bytes, since parsing is the slow part. */
export function regionalCas(region: string): string[] {
  const isRegional = (pem: string) =>
    Buffer.from(pem.slice(PEM_HEADER.length, ISSUER_ENDS), 'base64').includes(`Amazon RDS ${region} Root CA`);
  return [...rds.ca.filter(isRegional), ...rds.proxyBundle.ca];
}
