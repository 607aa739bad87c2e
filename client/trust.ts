/**
 * The TLS options of a pool. Parsing all the default CAs takes as long as several logins, so a host is first verified
 * against a part of them: its Region's for an RDS host name, and otherwise Node's own store, which has the public roots
 * and NODE_EXTRA_CA_CERTS. If that fails, no login has been sent, and the pool connects again with all of them.
 */
import { isDeepStrictEqual } from 'node:util';
import type { KeyPair } from '../shared/schema/client-certificate.js';
import { messageOf } from '../shared/schema/errors.js';
import type { DatabaseCredential } from './credential.js';
import { allCas, rdsRegionOf, regionalCas } from './default-cas.js';

/** Without `ca`, Node uses its own store. */
export interface Pem extends Partial<KeyPair> {
  readonly ca?: string | string[];
}

/** All that the options depend on. With none of the first three, the CAs are Node's own. */
interface Choice extends Partial<KeyPair> {
  readonly ca?: string;
  readonly region?: string;
  /** Set for all the default CAs. It is the path in NODE_EXTRA_CA_CERTS, or empty. */
  readonly allWith?: string;
}

/** A limit, because each renewal of a client certificate adds an entry. */
const MOST_KEPT = 16;

/** The hosts that a part of the default CAs did not verify. */
const needingAll = new Set<string>();

/** Returns a function that builds a driver's options once for each choice, so that all pools of a process share them. */
export function sharedOptions<Options>(build: (pem: Pem) => Options): (choice: Choice) => Options {
  let kept: { choice: Choice; options: Options }[] = [];
  return (choice) => {
    const entry = kept.find((each) => isDeepStrictEqual(each.choice, choice)) ?? {
      choice,
      options: build({ ca: casOf(choice), cert: choice.cert, key: choice.key }),
    };
    kept = [entry, ...kept.filter((each) => each !== entry)].slice(0, MOST_KEPT);
    return entry.options;
  };
}

/** `own` is the pool's client certificate, which wins over the credential's. */
export function poolTrust<Options>(optionsOf: (choice: Choice) => Options, own: KeyPair | undefined) {
  /** The last host for which this pool gave the driver only a part of the default CAs. */
  let guessedFor: string | undefined;
  return {
    /** False for no TLS. */
    optionsFor(credential: DatabaseCredential | undefined, host = ''): Options | false {
      if (credential?.tls === false) return false;
      const { ca, cert, key } = { ...credential?.tls, ...own };
      if (ca !== undefined) return optionsOf({ ca, cert, key });
      if (needingAll.has(host)) return optionsOf({ allWith: process.env.NODE_EXTRA_CA_CERTS ?? '', cert, key });
      guessedFor = host;
      return optionsOf({ region: rdsRegionOf(host), cert, key });
    },

    /** Takes a connection from the driver's pool, and does so again if it may have failed for want of a CA. */
    async connect<Connection>(take: () => Promise<Connection>): Promise<Connection> {
      // This is read first, because another connection may add the host while this one is still using too few CAs.
      const settled = guessedFor !== undefined && needingAll.has(guessedFor) ? guessedFor : undefined;
      try {
        return await take();
      } catch (error) {
        // The message is matched, because mysql2 overwrites the code of Node's error.
        if (guessedFor === undefined || guessedFor === settled || !/certificate/i.test(messageOf(error))) throw error;
        needingAll.add(guessedFor);
        return take();
      }
    },
  };
}

function casOf({ ca, region, allWith }: Choice): Pem['ca'] {
  if (allWith !== undefined) return allCas();
  return region === undefined ? ca : regionalCas(region);
}
