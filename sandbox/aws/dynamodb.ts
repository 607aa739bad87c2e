import { once } from 'node:events';
import type { Server } from 'node:http';
import { createRequire } from 'node:module';
import type { AddressInfo } from 'node:net';
import { arnOf, REGION } from '../account.js';
import { ServiceError, type Input, type Permission, type Service } from './service.js';

const dynalite = createRequire(import.meta.url)('dynalite') as (options: object) => Server;

/** dynalite, behind the sandbox's one endpoint. */
export class DynamoDb implements Service {
  /** The customer key of each table that has one. */
  readonly keys = new Map<string, string>();

  private constructor(private readonly server: Server) {}

  static async start(): Promise<DynamoDb> {
    const server = dynalite({ createTableMs: 0, deleteTableMs: 0, updateTableMs: 0 });
    server.keepAliveTimeout = 0;
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return new DynamoDb(server);
  }

  permissions(action: string, input: Input): Permission[] {
    const { TableName, IndexName } = input as { TableName: string; IndexName?: string };
    const resource = arnOf('dynamodb', `table/${TableName}${IndexName ? `/index/${IndexName}` : ''}`);
    const key = this.keys.get(TableName);
    const context = { 'kms:ViaService': `dynamodb.${REGION}.amazonaws.com` };
    return [
      { action: `dynamodb:${action}`, resource },
      ...(key ? [{ action: 'kms:Decrypt', resource: key, context }] : []),
    ];
  }

  async call(action: string, input: Input): Promise<Input> {
    const response = await fetch(`http://127.0.0.1:${(this.server.address() as AddressInfo).port}/`, {
      method: 'POST',
      body: JSON.stringify(input),
      headers: {
        'content-type': 'application/x-amz-json-1.0',
        'x-amz-target': `DynamoDB_20120810.${action}`,
        'x-amz-date': '20260101T000000Z',
        authorization: 'AWS4-HMAC-SHA256 Credential=sandbox, SignedHeaders=host, Signature=sandbox',
      },
    });
    const output = (await response.json()) as Input;
    if (response.ok) return output;
    throw new ServiceError(
      String(output.__type).split('#').at(-1) ?? '',
      String(output.message ?? output.Message),
      response.status,
    );
  }

  async stop(): Promise<void> {
    this.server.closeAllConnections();
    await new Promise((resolve) => this.server.close(resolve));
  }
}
