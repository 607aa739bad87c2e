/** The part of a ledger item that deploys write. It needs no lease, since jobs only read it. */
import { UpdateItemCommand } from '@aws-sdk/client-dynamodb';
import type { Consumer } from '../schema/consumer.js';
import { serverKey } from '../schema/definition.js';
import { KeyturnError } from '../schema/errors.js';
import { LEDGER } from '../schema/names.js';
import { conditionally, credentialKey, declarationsOf, FORMAT, getItem, numberValue, SHARD } from './ledger-item.js';
import type { Declaration, Table } from './ledger-item.js';

const MOST_ATTEMPTS = 5;

/** Makes this the credential's definition, and returns the revision to wait for. A repeat changes nothing. */
export function declare(table: Table, declaration: Declaration): Promise<number> {
  const { owner, requestId, definition } = declaration;
  return rewrite(table, definition.id, (present) => {
    if (present.some((other) => other.owner === owner && other.requestId === requestId)) return undefined;
    const rival = present.find((other) => stackOf(other.owner) !== stackOf(owner));
    if (rival) {
      throw new KeyturnError(
        'already-owned',
        `${definition.id} is already declared by ${rival.owner}. Use another key, or remove it there first.`,
      );
    }
    return [...present.filter((other) => other.owner !== owner), declaration];
  });
}

/** Takes back the owner's own declaration, and nobody else's. A repeat changes nothing. */
export async function withdraw(table: Table, credential: string, owner: string): Promise<void> {
  await rewrite(table, credential, (present) => {
    const rest = present.filter((other) => other.owner !== owner);
    return rest.length < present.length ? rest : undefined;
  });
}

/** Adds a consumer to a declared credential, or takes it away. `owner` keeps two resources for one service apart. */
export async function setConsumer(table: Table, owner: string, consumer: Consumer, isPresent: boolean): Promise<void> {
  const { credential, cluster, service } = consumer;
  const command = new UpdateItemCommand({
    TableName: table.name,
    Key: credentialKey(credential),
    ConditionExpression: '#format = :format',
    UpdateExpression: `${isPresent ? 'ADD' : 'DELETE'} consumers :one SET #wake = :now`,
    ExpressionAttributeNames: { '#format': 'format', '#wake': LEDGER.wake.attribute },
    ExpressionAttributeValues: {
      ':one': { SS: [JSON.stringify({ owner, credential, cluster, service })] },
      ':format': FORMAT,
      ':now': numberValue(0),
    },
  });
  if (!(await conditionally(table, table.client.send(command, table))) && isPresent) {
    throw new KeyturnError('credential-unknown', `${credential} is not deployed. Deploy its stack first.`);
  }
}

async function rewrite(
  table: Table,
  credential: string,
  change: (present: Declaration[]) => Declaration[] | undefined,
): Promise<number> {
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const item = await getItem(table, credentialKey(credential));
    const revision = Number(item?.revision?.N ?? 0);
    const declarations = change(declarationsOf(item));
    if (!declarations) return revision;
    const rds = declarations.at(-1)?.definition.database.rds;
    const command = new UpdateItemCommand({
      TableName: table.name,
      Key: credentialKey(credential),
      ConditionExpression: 'attribute_not_exists(revision) OR revision = :seen',
      UpdateExpression:
        'SET declarations = :list, revision = :next, #format = :format, #shard = :shard, #wake = :now' +
        (rds ? ', #server = :server' : ' REMOVE #server'),
      ExpressionAttributeNames: {
        '#format': 'format',
        '#shard': LEDGER.shard,
        '#wake': LEDGER.wake.attribute,
        '#server': LEDGER.server.attribute,
      },
      ExpressionAttributeValues: {
        ':list': { S: JSON.stringify(declarations) },
        ':seen': numberValue(revision),
        ':next': numberValue(revision + 1),
        ':format': FORMAT,
        ':shard': SHARD,
        ':now': numberValue(0),
        ...(rds && { ':server': { S: serverKey(rds) } }),
      },
    });
    if (await conditionally(table, table.client.send(command, table))) return revision + 1;
  }
  throw new KeyturnError('already-owned', `Several deploys are changing ${credential} at once. Run one at a time.`);
}

function stackOf(owner: string): string | undefined {
  return owner.split('/')[0];
}
