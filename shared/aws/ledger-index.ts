/** Finds credentials without reading the ones that need nothing. The indexes trail the table a little. */
import { paginateScan, QueryCommand, type QueryCommandInput } from '@aws-sdk/client-dynamodb';
import type { Entry } from '../core/ports.js';
import { LEDGER } from '../schema/names.js';
import {
  credentialOf,
  declarationsOf,
  entryOf,
  ledgerError,
  numberValue,
  SHARD,
  type Item,
  type Table,
} from './ledger-item.js';

export async function credentialsDue(table: Table, index: 'wake' | 'overdue', now: number): Promise<string[]> {
  const items = await query(table, {
    IndexName: LEDGER[index].index,
    KeyConditionExpression: '#shard = :shard AND #time <= :now',
    ExpressionAttributeNames: { '#shard': LEDGER.shard, '#time': LEDGER[index].attribute },
    ExpressionAttributeValues: { ':shard': SHARD, ':now': numberValue(now) },
  });
  return items.map(credentialOf);
}

/** The credentials that use a secret and know nothing of this version. */
export async function credentialsUnawareOf(table: Table, secretArn: string, versionId: string): Promise<string[]> {
  const items = await query(table, {
    IndexName: LEDGER.secret.index,
    KeyConditionExpression: '#secret = :secret',
    ExpressionAttributeNames: { '#secret': LEDGER.secret.attribute },
    ExpressionAttributeValues: { ':secret': { S: secretArn } },
  });
  const knows = (item: Item) => (JSON.parse(item[LEDGER.secret.projected]?.S ?? '[]') as string[]).includes(versionId);
  return items.filter((item) => !knows(item)).map(credentialOf);
}

export async function credentialsOn(table: Table, server: string): Promise<string[]> {
  const items = await query(table, {
    IndexName: LEDGER.server.index,
    KeyConditionExpression: '#server = :server',
    ExpressionAttributeNames: { '#server': LEDGER.server.attribute },
    ExpressionAttributeValues: { ':server': { S: server } },
  });
  return items.map(credentialOf);
}

/** Every declared credential. This one reads the whole table. */
export async function allCredentials(table: Table): Promise<Map<string, Entry>> {
  const entries = new Map<string, Entry>();
  for await (const { Items = [] } of paginateScan(
    { client: table.client },
    { TableName: table.name, ConsistentRead: true },
  )) {
    for (const item of Items) if (declarationsOf(item).length > 0) entries.set(credentialOf(item), entryOf(item));
  }
  return entries;
}

async function query(table: Table, input: Omit<QueryCommandInput, 'TableName'>): Promise<Item[]> {
  const items: Item[] = [];
  let start: Item | undefined;
  do {
    const command = new QueryCommand({ ...input, TableName: table.name, ExclusiveStartKey: start });
    const page = await table.client
      .send(command, table)
      .catch((error: unknown) => Promise.reject(ledgerError(error, table)));
    items.push(...(page.Items ?? []));
    start = page.LastEvaluatedKey;
  } while (start);
  return items;
}
