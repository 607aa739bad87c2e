/** An option file that both MySQL's and MariaDB's clients read. */
import { clientFilesOf, oneLine, partsOf, refuseServerName, usesTls, type Source } from './source.js';

const ESCAPES: Record<string, string> = { '\\': '\\\\', '"': '\\"', '\n': '\\n', '\r': '\\r', '\t': '\\t' };

export async function myCnf(source: Source): Promise<string> {
  refuseServerName('my-cnf', source);
  const { username, ...parts } = partsOf(source);
  const ca = usesTls(source) ? await source.caFile('pem') : undefined;
  return optionFile({ ...parts, user: username, ca, ...clientFilesOf(source) });
}

interface Options {
  readonly host: string;
  readonly port: string;
  readonly dbname: string;
  readonly user: string;
  readonly password?: string;
  /** The path of the CAs to trust. Without it, the client's own default for TLS stays. */
  readonly ca: string | undefined;
  /** The paths of the client certificate and its key. */
  readonly sslcert?: string;
  readonly sslkey?: string;
  readonly checksName?: boolean;
}

export function optionFile({
  host,
  port,
  dbname,
  user,
  password,
  ca,
  sslcert,
  sslkey,
  checksName = true,
}: Options): string {
  return [
    '[client]',
    // Without this, the host "localhost" would mean the Unix socket.
    'protocol=tcp',
    ...lines({ host, port, user, password, 'ssl-ca': ca, 'ssl-cert': sslcert, 'ssl-key': sslkey }),
    // The two clients spell this differently. "loose" makes MariaDB's warn of MySQL's spelling, instead of failing.
    ...(ca ? [`loose-ssl-mode=${checksName ? 'VERIFY_IDENTITY' : 'VERIFY_CA'}`] : []),
    ...(ca && checksName ? ['[client-mariadb]', 'ssl-verify-server-cert'] : []),
    // Other programs that read [client], such as mysqldump, refuse this option.
    ...(dbname ? ['[mysql]', ...lines({ database: dbname })] : []),
  ].join('\n');
}

function lines(options: Record<string, string | undefined>): string[] {
  return Object.entries(options).flatMap(([name, value]) => {
    if (value === undefined) return [];
    const escaped = value.replace(/[\\"\n\r\t]/g, (char) => ESCAPES[char] ?? char);
    return /^[\w./-]+$/.test(value) ? `${name}=${value}` : `${name}="${oneLine('my-cnf', name, escaped)}"`;
  });
}
