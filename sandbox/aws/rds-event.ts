import { arnOf } from '../account.js';

const MEANINGS: Record<string, [category: string, message: string]> = {
  '0005': ['creation', 'DB instance created'],
  '0016': ['configuration change', 'Reset master credentials'],
  '0019': ['restoration', 'Restored from DB instance'],
  '0043': ['restoration', 'Restored from snapshot'],
  '0170': ['creation', 'DB cluster created'],
};

export function rdsArn(kind: 'cluster' | 'instance', id: string): string {
  return arnOf('rds', `${kind === 'cluster' ? 'cluster' : 'db'}:${id}`);
}

export function rdsEvent(number: string, kind: 'cluster' | 'instance', id: string, now: number) {
  const [category, Message] = MEANINGS[number] ?? ['notification', 'Sent by hand'];
  const SourceArn = rdsArn(kind, id);
  return {
    source: 'aws.rds',
    'detail-type': kind === 'cluster' ? 'RDS DB Cluster Event' : 'RDS DB Instance Event',
    resources: [SourceArn],
    detail: {
      EventCategories: [category],
      SourceType: kind === 'cluster' ? 'CLUSTER' : 'DB_INSTANCE',
      SourceArn,
      Date: new Date(now).toISOString(),
      Message,
      SourceIdentifier: id,
      EventID: `RDS-EVENT-${number}`,
    },
  };
}
